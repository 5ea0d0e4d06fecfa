# For a cluster without Kubeflow. Use `kubectl create`, which leaves an existing CRD alone.
# `runPolicy` has a default because Kubeflow's Python SDK cannot read a job without one.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: tfjobs.kubeflow.org}
spec:
  group: kubeflow.org
  scope: Namespaced
  names: {kind: TFJob, plural: tfjobs}
  versions:
    - name: v1
      storage: true
      served: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: ".status.conditions[-1:].type"}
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
                runPolicy: {type: object, x-kubernetes-preserve-unknown-fields: true, default: {}}
                tfReplicaSpecs:
                  type: object
                  additionalProperties:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties: {replicas: {type: integer}}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pytorchjobs.kubeflow.org}
spec:
  group: kubeflow.org
  scope: Namespaced
  names: {kind: PyTorchJob, plural: pytorchjobs}
  versions:
    - name: v1
      storage: true
      served: true
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.pytorchReplicaSpecs.Worker.replicas
          statusReplicasPath: .status.replicaStatuses.Worker.active
          labelSelectorPath: .status.replicaStatuses.Worker.selector
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: ".status.conditions[-1:].type"}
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
                runPolicy: {type: object, x-kubernetes-preserve-unknown-fields: true, default: {}}
                pytorchReplicaSpecs:
                  type: object
                  additionalProperties:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties: {replicas: {type: integer}}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: mpijobs.kubeflow.org}
spec:
  group: kubeflow.org
  scope: Namespaced
  names: {kind: MPIJob, plural: mpijobs}
  versions:
    - name: v2beta1
      storage: true
      served: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: ".status.conditions[-1:].type"}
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
                runPolicy: {type: object, x-kubernetes-preserve-unknown-fields: true, default: {}}
                mpiReplicaSpecs:
                  type: object
                  additionalProperties:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties: {replicas: {type: integer}}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
    - name: v1
      storage: false
      served: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: ".status.conditions[-1:].type"}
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
                runPolicy: {type: object, x-kubernetes-preserve-unknown-fields: true, default: {}}
                mpiReplicaSpecs:
                  type: object
                  additionalProperties:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties: {replicas: {type: integer}}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: xgboostjobs.kubeflow.org}
spec:
  group: kubeflow.org
  scope: Namespaced
  names: {kind: XGBoostJob, plural: xgboostjobs}
  versions:
    - name: v1
      storage: true
      served: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: ".status.conditions[-1:].type"}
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
                runPolicy: {type: object, x-kubernetes-preserve-unknown-fields: true, default: {}}
                xgbReplicaSpecs:
                  type: object
                  additionalProperties:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties: {replicas: {type: integer}}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: paddlejobs.kubeflow.org}
spec:
  group: kubeflow.org
  scope: Namespaced
  names: {kind: PaddleJob, plural: paddlejobs}
  versions:
    - name: v1
      storage: true
      served: true
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.paddleReplicaSpecs.Worker.replicas
          statusReplicasPath: .status.replicaStatuses.Worker.active
          labelSelectorPath: .status.replicaStatuses.Worker.selector
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: ".status.conditions[-1:].type"}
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
                runPolicy: {type: object, x-kubernetes-preserve-unknown-fields: true, default: {}}
                paddleReplicaSpecs:
                  type: object
                  additionalProperties:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties: {replicas: {type: integer}}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: jaxjobs.kubeflow.org}
spec:
  group: kubeflow.org
  scope: Namespaced
  names: {kind: JAXJob, plural: jaxjobs}
  versions:
    - name: v1
      storage: true
      served: true
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.jaxReplicaSpecs.Worker.replicas
          statusReplicasPath: .status.replicaStatuses.Worker.active
          labelSelectorPath: .status.replicaStatuses.Worker.selector
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: ".status.conditions[-1:].type"}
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
                runPolicy: {type: object, x-kubernetes-preserve-unknown-fields: true, default: {}}
                jaxReplicaSpecs:
                  type: object
                  additionalProperties:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties: {replicas: {type: integer}}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: mxjobs.kubeflow.org}
spec:
  group: kubeflow.org
  scope: Namespaced
  names: {kind: MXJob, plural: mxjobs}
  versions:
    - name: v1
      storage: true
      served: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: ".status.conditions[-1:].type"}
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
                runPolicy: {type: object, x-kubernetes-preserve-unknown-fields: true, default: {}}
                mxReplicaSpecs:
                  type: object
                  additionalProperties:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties: {replicas: {type: integer}}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
