# Flink, Airflow and the Dataflow template. The Makefile includes this.

.PHONY: test-flink test-airflow template template-metadata

# The Beam release for the Flink tests, in Java and in Python alike.
FLINK_BEAM ?= 2.77.0

.venv-flink/bin/python .venv-airflow/bin/python:
	$(PYTHON) -m venv $(@:/bin/python=)

.venv-flink/.beam-$(FLINK_BEAM): setup.py tests/flink/pom.xml | .venv-flink/bin/python
	@command -v mvn >/dev/null || { echo "The Flink tests need Java 17 and Maven." >&2; exit 1; }
	rm -rf .venv-flink/.beam-* .venv-flink/job-server
	.venv-flink/bin/pip install --quiet --editable . apache-beam==$(FLINK_BEAM) pytest
	mvn --batch-mode --quiet --file tests/flink/pom.xml -Dbeam.version=$(FLINK_BEAM) \
		"-Dfolder=$(CURDIR)/.venv-flink/job-server" dependency:copy-dependencies jar:jar
	touch $@

test-flink: .venv-flink/.beam-$(FLINK_BEAM)
	.venv-flink/bin/pytest --quiet tests/flink

.venv-airflow/.installed: setup.py | .venv-airflow/bin/python
	.venv-airflow/bin/pip install --quiet --no-compile --editable '.[airflow,dataflow]' gcp-storage-emulator pytest
	touch $@

test-airflow: .venv-airflow/.installed
	.venv-airflow/bin/pytest --quiet tests/airflow

template-metadata: $(VENV)/.base
	$(BIN)/python -m templates.dataflow.metadata

# make template IMAGE=REGISTRY/clipmill:TAG TEMPLATE=gs://BUCKET/clipmill.json [VARIANT=gpu]
VARIANT ?= cpu
IMAGE_VERSIONS = import sys, importlib.metadata as m; \
	print("--build-arg PYTHON_VERSION=%d.%d" % sys.version_info[:2], "--build-arg BEAM_VERSION=" + m.version("apache-beam"))

template: template-metadata
	$(if $(and $(IMAGE),$(TEMPLATE)),,$(error give IMAGE=REGISTRY/clipmill:TAG and TEMPLATE=gs://BUCKET/clipmill.json))
	docker build --platform linux/amd64 --file templates/dataflow/Dockerfile --tag "$(IMAGE)" \
		--build-arg "IMAGE=$(IMAGE)" --build-arg VARIANT=$(VARIANT) $$($(BIN)/python -c '$(IMAGE_VERSIONS)') .
	docker push "$(IMAGE)"
	gcloud dataflow flex-template build "$(TEMPLATE)" --image "$(IMAGE)" --sdk-language PYTHON \
		--metadata-file templates/dataflow/metadata.json
