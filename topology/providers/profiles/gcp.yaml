- kind: GCPMachinePool
  provider: GCP
  title: GCP instance group
  cloud_drains: "no"
  replaced_by: Nothing. A changed template serves new instances, and the running ones stay.
  terminate_command: &delete gcloud compute instances delete {instance} --zone {zone} --project {project}
  fields:
    instance_type: [spec.instanceType]
    image: [spec.imageFamily]
    pinned_image: [spec.image]
    spot:
      - {path: spec.preemptible, equals: [true]}
      - {path: spec.provisioningModel, equals: [Spot]}

- kind: GCPManagedMachinePool
  provider: GCP
  title: GKE node pool
  activities: [GKEMachinePoolCreating, GKEMachinePoolUpdating, GKEMachinePoolDeleting]
  divides_by_zones: true
  cloud_drains: "yes"
  version: replaces
  replaced_by: A new version, rolled out by GKE.
  terminate_command: *delete
  fields:
    instance_type: [spec.instanceType, spec.machineType]
    zones: ["spec.nodeLocations[]"]
    image: [spec.imageType]
    min_size: [spec.scaling.minCount]
    max_size: [spec.scaling.maxCount]
    group_name: [spec.nodePoolName]
    cloud_autoscales: [{path: spec.scaling.enableAutoscaling, unless: [false]}]
