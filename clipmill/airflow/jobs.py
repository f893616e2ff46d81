"""What both operators do around a job: name it, wait out an earlier try, and report the dataset."""

import hashlib
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from clipmill import storage
from clipmill.dataset.commit import read_commit
from clipmill.errors import BuildError

_PREFIX_LETTERS = 40


def job_name(prefix: str, context: Mapping[str, Any]) -> str:
    """A legal Dataflow name that all tries of one task instance share, and no other job."""
    task = context["ti"]
    instance = repr((task.dag_id, task.task_id, task.run_id, task.map_index))
    slug = "-".join(re.findall(r"[a-z][a-z0-9]*", prefix.lower()))[:_PREFIX_LETTERS].rstrip("-")
    return f"{slug or 'clipmill'}-{hashlib.sha256(instance.encode()).hexdigest()[:12]}"


@dataclass
class DataflowJob:
    """A task's job, known by its name: this try may not have its id yet, or it may be an earlier try's."""

    hook: Any
    name: str
    project_id: str | None
    location: str
    is_cancelled: bool = False

    def wait_for_earlier_try(self) -> None:
        """A try whose machine died has left its job running. The next job then reuses all that it did."""
        where = {"project_id": self.project_id, "location": self.location}
        while self.hook.is_job_dataflow_running(name=self.name, **where):
            self.hook.log.info("Waiting for %s, the job of an earlier try", self.name)
            time.sleep(self.hook.poll_sleep)
        if self.is_cancelled:
            raise BuildError("the task was stopped")

    def cancel(self) -> None:
        self.is_cancelled = True
        self.hook.cancel_job(job_name=self.name, project_id=self.project_id, location=self.location)


def describe_dataset(output: str) -> dict[str, Any]:
    root = storage.absolute(output)
    commit = read_commit(root)
    reasons = {reason: found["count"] for reason, found in commit.rejections.items()}
    return {"uri": storage.redact(root), "commit": commit.commit, **commit.counts, "reasons": reasons}
