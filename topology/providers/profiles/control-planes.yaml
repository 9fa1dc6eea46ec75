- kind: KubeadmControlPlane
  title: kubeadm
  replicas: machines
  worker_bootstrap: [KubeadmConfigTemplate]
  workers_join_same_minor: true
  scale_down: outdated-first
  remediates: true
  fields:
    external_etcd: [{path: spec.kubeadmConfigSpec.clusterConfiguration.etcd.external.endpoints}]
    etcd_endpoints: ["spec.kubeadmConfigSpec.clusterConfiguration.etcd.external.endpoints[]"]
  conditions:
    etcd: [EtcdClusterHealthy]
    checks: [ControlPlaneComponentsHealthy, CertificatesAvailable]
    etcd_member: {EtcdPodHealthy: etcd, EtcdMemberHealthy: the etcd member}
    components:
      APIServerPodHealthy: the API server
      ControllerManagerPodHealthy: the controller manager
      SchedulerPodHealthy: the scheduler

- kind: RKE2ControlPlane
  title: RKE2
  replicas: machines
  version_suffix: +rke2r1
  suffix_required: true
  downloads_version: true
  worker_bootstrap: [RKE2ConfigTemplate, RKE2Config]
  rollout_after: []
  remediates: true
  fields:
    bootstrap: [spec.files, spec.preRKE2Commands, spec.postRKE2Commands, spec.gzipUserData]
    external_etcd: [{path: spec.serverConfig.externalDatastoreSecret}]
    air_gapped: [{path: spec.agentConfig.airGapped, equals: [true]}]
  conditions:
    etcd: [EtcdClusterHealthy]
    checks: [ControlPlaneComponentsHealthy, CertificatesAvailable]
    up_to_date: [MachinesSpecUpToDate]
    etcd_member: {EtcdMemberHealthy: the etcd member}
    components: {AgentHealthy: the agent}

- kind: KThreesControlPlane
  title: K3s
  replicas: machines
  version_suffix: +k3s1
  suffix_required: true
  downloads_version: true
  worker_bootstrap: [KThreesConfigTemplate, KThreesConfig]
  rollout_after: [spec.rolloutAfter]
  remediates: true
  fields:
    air_gapped: [{path: spec.kthreesConfigSpec.agentConfig.airGapped, equals: [true]}]
  conditions:
    etcd: [EtcdClusterHealthyCondition]
    checks: [ControlPlaneComponentsHealthy, CertificatesAvailable]
    up_to_date: [MachinesSpecUpToDate]
    etcd_member: {EtcdMemberHealthy: the etcd member}
    components: {AgentHealthy: the agent}

- kind: TalosControlPlane
  title: Talos
  replicas: machines
  downloads_version: true
  worker_bootstrap: [TalosConfigTemplate, TalosConfig]
  rollout_after: []
  conditions:
    etcd: [EtcdClusterHealthyCondition]
    checks: [ControlPlaneComponentsHealthy]
    up_to_date: [MachinesSpecUpToDate]

- kind: K0sControlPlane
  title: k0s
  replicas: machines
  version_suffix: +k0s.0
  downloads_version: true
  worker_bootstrap: [K0sWorkerConfigTemplate, K0sWorkerConfig]
  rollout_after: []
  fields:
    external_etcd:
      - {path: spec.k0sConfigSpec.k0s.spec.storage.type, equals: [kine]}
      - {path: spec.k0sConfigSpec.k0s.spec.storage.kine.dataSource}
      - {path: spec.k0sConfigSpec.k0s.spec.storage.etcd.externalCluster}
    without_nodes:
      - {path: "spec.k0sConfigSpec.args[]", unless: [--enable-worker, --enable-worker=true, --single]}
    updates_in_place: [{path: spec.updateStrategy, unless: [Recreate, RecreateDeleteFirst]}]
    deletes_first: [{path: spec.updateStrategy, equals: [RecreateDeleteFirst]}]
    air_gapped: [{path: spec.k0sConfigSpec.preInstalledK0s, equals: [true]}]

- kind: K0smotronControlPlane
  title: k0smotron
  replicas: pods
  version_suffix: -k0s.0

- kind: KamajiControlPlane
  title: Kamaji
  replicas: pods
  conditions:
    # Kamaji uses these two reasons the other way round from everyone else.
    waiting_reasons: [Failed]
    error_reasons: [Pending]

- kind: RKEControlPlane
  group: rke.cattle.io
  title: Rancher
  replicas: deployments
  version_suffix: +rke2r1
  member_labels: [rke.cattle.io/etcd-role, rke.cattle.io/control-plane-role]
  fields:
    version: [spec.kubernetesVersion]
    observed_version: [status.version, status.appliedSpec.kubernetesVersion]

- kind: AWSManagedControlPlane
  title: EKS
  replicas: hosted
  minor_only: true
  conditions:
    activities: [EKSControlPlaneCreating, EKSControlPlaneUpdating]

- kind: AzureManagedControlPlane
  group: infrastructure.cluster.x-k8s.io
  title: AKS
  replicas: hosted

- kind: AzureASOManagedControlPlane
  group: infrastructure.cluster.x-k8s.io
  title: AKS (Service Operator)
  replicas: hosted

- kind: GCPManagedControlPlane
  group: infrastructure.cluster.x-k8s.io
  title: GKE
  replicas: hosted
  fields:
    version: [spec.version, spec.controlPlaneVersion]
    observed_version: [status.version, status.currentVersion]
  conditions:
    activities: [GKEControlPlaneCreating, GKEControlPlaneUpdating, GKEControlPlaneDeleting]

- kind: ROSAControlPlane
  title: ROSA
  replicas: hosted
  version_scheme: openshift
  gate_opened_by: Set its spec.versionGate to Acknowledge once you have read what the new version changes.
  fields:
    minor_gated: [{path: spec.versionGate, unless: [Acknowledge, AlwaysAcknowledge]}]
  conditions:
    activities: [ROSAControlPlaneUpgrading]
