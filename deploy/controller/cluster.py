"""Reads and changes one Deployment and its pods."""

import logging
from typing import Any

from kubernetes import client

from .advice import TIMEOUT_SECONDS
from .policy import Changes, Marks, Pod, Workload

DRAINING_LABEL = "loadsel/draining"
DELETION_COST, LOWEST_COST = "controller.kubernetes.io/pod-deletion-cost", str(-(2**31))

log = logging.getLogger(__name__)


class Deployment:
    def __init__(self, namespace: str, name: str) -> None:
        self._name = name
        self._options = {"namespace": namespace, "_request_timeout": TIMEOUT_SECONDS}
        self._apps, self._core = client.AppsV1Api(), client.CoreV1Api()

    def read(self) -> tuple[Workload, str]:
        """Its state, and the version to give to `apply`."""
        selector = self._apps.read_namespaced_deployment_scale(self._name, **self._options).status.selector
        deployment = self._apps.read_namespaced_deployment(self._name, **self._options)
        listed = self._core.list_namespaced_pod(label_selector=selector, **self._options).items
        pods = {pod.metadata.name: _read_pod(pod) for pod in listed if self._counts(pod)}
        metadata, status = deployment.metadata, deployment.status
        is_rolling_out = (
            status.observed_generation != metadata.generation or status.updated_replicas != status.replicas
        )
        return Workload(deployment.spec.replicas, is_rolling_out, pods), metadata.resource_version

    def apply(self, changes: Changes, before: Workload, version: str) -> None:
        """The count goes first, so that a pod which cannot be marked never holds up growth."""
        if changes.replicas != before.replicas:
            # With the version, the API refuses this if the Deployment has changed since it was read.
            scale = {"metadata": {"resourceVersion": version}, "spec": {"replicas": changes.replicas}}
            self._apps.patch_namespaced_deployment_scale(self._name, body=scale, **self._options)
            log.info("Scaled %s from %d to %d.", self._name, before.replicas, changes.replicas)
        for name, marks in changes.marks.items():
            metadata = {
                "labels": {DRAINING_LABEL: "true" if marks.draining else None},
                "annotations": {DELETION_COST: LOWEST_COST if marks.leaving else None},
            }
            self._core.patch_namespaced_pod(name, body={"metadata": metadata}, **self._options)
            state = "next to go" if marks.leaving else "draining" if marks.draining else "back in service"
            log.info("%s is %s.", name, state)

    def _counts(self, pod: Any) -> bool:
        metadata = pod.metadata
        replica_set = f"{self._name}-{(metadata.labels or {}).get('pod-template-hash')}"
        is_ours = any(owner.name == replica_set for owner in metadata.owner_references or ())
        return is_ours and not metadata.deletion_timestamp and pod.status.phase not in ("Succeeded", "Failed")


def _read_pod(pod: Any) -> Pod:
    metadata, status = pod.metadata, pod.status
    return Pod(
        is_running=any(container.state.running for container in status.container_statuses or ()),
        is_ready=any(each.type == "Ready" and each.status == "True" for each in status.conditions or ()),
        marks=Marks(
            draining=DRAINING_LABEL in (metadata.labels or {}),
            leaving=(metadata.annotations or {}).get(DELETION_COST) == LOWEST_COST,
        ),
    )
