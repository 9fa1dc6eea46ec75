"""Kinds that own Machines directly, and are neither a pool nor a control plane."""

ETCD_OWNERS = frozenset({("etcdcluster.cluster.x-k8s.io", "EtcdadmCluster")})
"""Each of their Machines is a member of an external etcd. Of any other owner, only replicas are read."""
