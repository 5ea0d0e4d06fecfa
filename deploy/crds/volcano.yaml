# For a cluster without Volcano. Use `kubectl create`, which leaves an existing CRD alone.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: jobs.batch.volcano.sh}
spec:
  group: batch.volcano.sh
  scope: Namespaced
  names: {kind: Job, plural: jobs, shortNames: [vcjob, vj]}
  versions:
    - name: v1alpha1
      storage: true
      served: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Status, type: string, jsonPath: .status.state.phase}
        - {name: MinAvailable, type: integer, jsonPath: .status.minAvailable}
        - {name: Runnings, type: integer, jsonPath: .status.running}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                queue:
                  type: string
                  default: default
                  pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$'
                schedulerName: {type: string, default: volcano}
                maxRetry: {type: integer, minimum: 0, default: 3}
                minAvailable: {type: integer, minimum: 0}
                minSuccess: {type: integer, minimum: 1}
                ttlSecondsAfterFinished: {type: integer, minimum: 0}
                plugins: {type: object, x-kubernetes-preserve-unknown-fields: true}
                policies: &policies
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      action: {type: string}
                      event: {type: string}
                      events: {type: array, items: {type: string}}
                      exitCode: {type: integer}
                volumes:
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    required: [mountPath]
                    properties:
                      mountPath: {type: string, minLength: 1}
                tasks:
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      name: {type: string, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'}
                      replicas: {type: integer, minimum: 0}
                      minAvailable: {type: integer, minimum: 0}
                      maxRetry: {type: integer, minimum: 0, default: 3}
                      policies: *policies
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: cronjobs.batch.volcano.sh}
spec:
  group: batch.volcano.sh
  scope: Namespaced
  names: {kind: CronJob, plural: cronjobs, shortNames: [cronvcjob, cronvj]}
  versions:
    - name: v1alpha1
      storage: true
      served: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Schedule, type: string, jsonPath: .spec.schedule}
        - {name: Timezone, type: string, jsonPath: .spec.timeZone}
        - {name: Suspend, type: boolean, jsonPath: .spec.suspend}
        - {name: Last, type: date, jsonPath: .status.lastScheduleTime}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [schedule, jobTemplate]
              properties:
                schedule: {type: string}
                timeZone: {type: string}
                concurrencyPolicy: {type: string, enum: [Allow, Forbid, Replace], default: Allow}
                suspend: {type: boolean, default: false}
                startingDeadlineSeconds: {type: integer, minimum: 0}
                successfulJobsHistoryLimit: {type: integer, minimum: 0, default: 3}
                failedJobsHistoryLimit: {type: integer, minimum: 0, default: 1}
                jobTemplate: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: jobflows.flow.volcano.sh}
spec:
  group: flow.volcano.sh
  scope: Namespaced
  names: {kind: JobFlow, plural: jobflows, shortNames: [jf]}
  versions:
    - name: v1alpha1
      storage: true
      served: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Status, type: string, jsonPath: .status.state.phase}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              properties:
                jobRetainPolicy: {type: string, enum: [retain, delete]}
                flows:
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string, minLength: 1}
                      dependsOn:
                        type: object
                        properties:
                          targets: {type: array, items: {type: string}}
                          probe: {type: object, x-kubernetes-preserve-unknown-fields: true}
                      patch: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: jobtemplates.flow.volcano.sh}
spec:
  group: flow.volcano.sh
  scope: Namespaced
  names: {kind: JobTemplate, plural: jobtemplates, shortNames: [jt]}
  versions:
    - name: v1alpha1
      storage: true
      served: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: queues.scheduling.volcano.sh}
spec:
  group: scheduling.volcano.sh
  scope: Cluster
  names: {kind: Queue, plural: queues, shortNames: [q]}
  versions:
    - name: v1beta1
      storage: true
      served: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Parent, type: string, jsonPath: .spec.parent}
        - {name: Pending, type: integer, jsonPath: .status.pending}
        - {name: Running, type: integer, jsonPath: .status.running}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              default: {}
              properties:
                weight: {type: integer, minimum: 1, maximum: 65535, default: 1}
                reclaimable: {type: boolean, default: true}
                priority: {type: integer, minimum: 0}
                parent: {type: string}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
# Like Volcano's, it has no subresource for its status.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: podgroups.scheduling.volcano.sh}
spec:
  group: scheduling.volcano.sh
  scope: Namespaced
  names: {kind: PodGroup, plural: podgroups, shortNames: [pg]}
  versions:
    - name: v1beta1
      storage: true
      served: true
      additionalPrinterColumns:
        - {name: Status, type: string, jsonPath: .status.phase}
        - {name: MinMember, type: integer, jsonPath: .spec.minMember}
        - {name: Runnings, type: integer, jsonPath: .status.running}
        - {name: Queue, type: string, jsonPath: .spec.queue}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: commands.bus.volcano.sh}
spec:
  group: bus.volcano.sh
  scope: Namespaced
  names: {kind: Command, plural: commands}
  versions:
    - name: v1alpha1
      storage: true
      served: true
      schema:
        openAPIV3Schema:
          type: object
          required: [action, target]
          properties:
            action: {type: string}
            reason: {type: string}
            message: {type: string}
            target:
              type: object
              required: [apiVersion, kind, name]
              properties:
                apiVersion: {type: string}
                kind: {type: string}
                name: {type: string}
                uid: {type: string}
                controller: {type: boolean}
                blockOwnerDeletion: {type: boolean}
