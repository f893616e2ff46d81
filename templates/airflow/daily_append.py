"""Adds each day's videos to one dataset, then checks every byte of it.

Videos arrive in `VIDEOS/2026-01-31/`. The Airflow variables `clipmill_videos` and `clipmill_dataset` name the
two folders or URIs.
"""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

from airflow.sdk import DAG, CronDataIntervalTimetable, task

from clipmill.airflow import BuildDatasetOperator

with DAG(
    "clipmill_daily_append",
    schedule=CronDataIntervalTimetable("@daily", "UTC"),  # a day's run starts once that day is over
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,  # a dataset takes one build at a time
) as dag:
    build = BuildDatasetOperator(
        task_id="build",
        videos="{{ var.value.clipmill_videos }}/{{ ds }}",
        dataset="{{ var.value.clipmill_dataset }}",
        settings={
            "append": True,
            "video_root": "{{ var.value.clipmill_videos }}",  # ids hold the day, so file names may repeat
            "fps": 8,
            "frames": 16,
            "size": "256x256",
        },
        retries=2,
        retry_delay=timedelta(minutes=5),
    )

    @task
    def verify(dataset: dict) -> None:
        subprocess.run([sys.executable, "-m", "pipelines.cli", "verify", dataset["uri"]], check=True)

    verify(build.output)
