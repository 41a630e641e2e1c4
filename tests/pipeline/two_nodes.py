"""Runs a Ray cluster of two one-core nodes on loopback, prints its address, and ends with its standard input."""

import sys

from ray.cluster_utils import Cluster

from oddframe.pipeline.cluster import sealed

with sealed():
    node = {"num_cpus": 1, "object_store_memory": 2**27, "include_dashboard": False}
    cluster = Cluster(initialize_head=True, head_node_args=node)
    cluster.add_node(**node)
    print(cluster.address, flush=True)
    sys.stdin.read()
    cluster.shutdown()
