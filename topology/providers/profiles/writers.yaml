# Who else writes pools and Clusters. docs/providers.md explains each key.

- writer: HyperShift
  source: NodePool
  annotations: [hypershift.openshift.io/nodePool]

- writer: HyperShift
  source: HostedCluster
  annotations: [hypershift.openshift.io/cluster]

- writer: Rancher
  source: Cluster
  owner_groups: [provisioning.cattle.io]

- writer: EKS Anywhere
  source: Cluster
  labels: [cluster.anywhere.eks.amazonaws.com/cluster-name]
  managers: [eks-a-controller]

- writer: Crossplane
  source: composite resource
  undoes: at its next reconcile
  managers: ["apiextensions.crossplane.io/composed*"]

- writer: Crossplane
  source: Object
  undoes: at its next poll
  managers: ["provider-kubernetes/*"]

- writer: Terraform
  undoes: at its next apply
  managers: [Terraform]

# Operator SDK's Helm and Ansible operators set this where they cannot set an owner.
- writer: An operator
  source: resource
  annotations: [operator-sdk/primary-resource]

- writer: Karpenter
  role: autoscaler
  labels: [node.cluster.x-k8s.io/karpenter-member]
  on_replacement: >-
    Karpenter manages only the machines that it has claimed. A replacement is unclaimed, so Karpenter cannot
    consolidate it, and it runs until new demand claims it. To renew a machine, delete its NodeClaim instead.

- writer: Cluster API
  role: harmless
  managers:
    - capi-topology
    - capi-machinedeployment
    - capi-machineset*
    - capi-kubeadmcontrolplane*
    - capz-manager
    - cluster-api-*
    - before-first-apply
    - simulated-controllers  # the demo's

# The name of nearly every provider's binary, and of most other operators'. Cluster API never applies under it.
- writer: Providers
  role: harmless
  managers: [manager]
  unless_it_applies: true

# These keep a field after they have been turned off. While they are on, labels and annotations say so.
- writer: Flux and the cluster autoscaler
  role: harmless
  managers: [kustomize-controller, helm-controller, cluster-autoscaler*]

- writer: People
  role: harmless
  managers: [kubectl*, oc, clusterctl*, capi-dashboard*, k9s, Mozilla, curl, velero*]
  unless_it_applies: true

# An HTTP library's default name says nothing of whether its script will run again.
- writer: Scripts
  role: harmless
  managers: ["[Pp]ython-*", OpenAPI-Generator, Go-http-client, node-fetch]
  unless_it_applies: true
