#!/bin/sh
# `clipmill build`, on the cluster in compose.yaml or any like it. Flags given here win over these.
exec clipmill build \
    --runner=FlinkRunner --flink_master=localhost:8081 --parallelism="${SLOTS:-2}" \
    --environment_type=EXTERNAL --environment_config=localhost:50000 \
    "$@"
