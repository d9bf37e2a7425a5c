"""`make test-real` installs the programs that these tests need, and runs them."""

import uuid

import pytest

from tests.real.control_plane import Cluster, control_plane


@pytest.fixture(scope="package")
def shared_cluster(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("kubernetes")) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """The control plane, in a new namespace."""
    namespace = f"test-{uuid.uuid4().hex[:8]}"
    shared_cluster.kubectl("create", "namespace", namespace)
    return Cluster(shared_cluster.folder, shared_cluster.url, namespace)
