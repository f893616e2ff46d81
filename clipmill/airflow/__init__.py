"""Airflow operators that build a dataset. They need the `airflow` extra."""

from clipmill.airflow.build import BuildDatasetOperator
from clipmill.airflow.template import BuildDatasetFromTemplateOperator

__all__ = ["BuildDatasetFromTemplateOperator", "BuildDatasetOperator"]
