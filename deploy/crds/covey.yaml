# `spec` is a Covey job file. The operator checks it, and reports in `status`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: coveyjobs.covey.dev}
spec:
  group: covey.dev
  scope: Namespaced
  names: {kind: CoveyJob, plural: coveyjobs}
  versions:
    - name: v1alpha1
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
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
