# Refuses invalid TrainJobs and runtimes when they are applied. See docs/admission.md.
# The policies are laid out as admission-kubeflow.yaml explains.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: covey-train-jobs}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [trainer.kubeflow.org]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [trainjobs]
  matchConditions:
    - {name: new-spec, expression: "oldObject == null || object.spec != oldObject.spec"}
  variables:
    - {name: reference, expression: "object.spec.?runtimeRef.orValue({})"}
    - name: managers
      expression: "['trainer.kubeflow.org/trainjob-controller', 'kueue.x-k8s.io/multikueue']"
    - {name: manager, expression: "object.spec.?managedBy.orValue(variables.managers[0])"}
    - name: ofJob
      expression: >-
        (!object.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$') ?
          ['metadata.name: names a Service, so use at most 63 lower-case letters, digits and ' +
           'dashes, and start with a letter'] : []) +
        (variables.reference.?name.orValue('') == '' ?
          ['spec.runtimeRef.name: is required (see `kubectl get clustertrainingruntimes`)'] : []) +
        (has(variables.reference.kind) &&
          !(variables.reference.kind in ['ClusterTrainingRuntime', 'TrainingRuntime']) ?
          ['spec.runtimeRef.kind: must be ClusterTrainingRuntime or TrainingRuntime'] : []) +
        (variables.reference.?apiGroup.orValue(request.kind.group) != request.kind.group ?
          ['spec.runtimeRef.apiGroup: must be trainer.kubeflow.org'] : []) +
        (!(variables.manager in variables.managers) && !variables.manager.startsWith('covey.dev/') ?
          ['spec.managedBy: must be %s, or start with covey.dev/'.format(
            [variables.managers.join(' or ')])] : []) +
        (object.spec.?activeDeadlineSeconds.orValue(1) < 1 ?
          ['spec.activeDeadlineSeconds: must be 1 or more'] : []) +
        ['dataset', 'model'].map(key,
          !object.spec.?initializer[?key].?storageUri.orValue('').matches(
            '^([A-Za-z][A-Za-z0-9+.-]*://.+)?$'),
          'spec.initializer.' + key + '.storageUri: needs a scheme, as in hf://NAME or s3://BUCKET')
    - name: ofEdit
      expression: >-
        oldObject == null ? [] :
        ['runtimeRef', 'managedBy'].map(key,
          key in oldObject.spec && key in object.spec && object.spec[key] != oldObject.spec[key],
          'spec.' + key + ': cannot change (delete the job and create it again)')
  validations:
    - expression: size(variables.ofJob) == 0
      messageExpression: variables.ofJob.join('; ')
    - expression: size(variables.ofEdit) == 0
      messageExpression: variables.ofEdit.join('; ')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: covey-train-jobs}
spec: {policyName: covey-train-jobs, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: covey-training-runtimes}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [trainer.kubeflow.org]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [trainingruntimes, clustertrainingruntimes]
  matchConditions:
    - {name: new-spec, expression: "oldObject == null || object.spec != oldObject.spec"}
  variables:
    - name: containers
      expression: >-
        {'trainer': 'node', 'dataset-initializer': 'dataset-initializer',
         'model-initializer': 'model-initializer'}
    - {name: stepLabel, expression: "'trainer.kubeflow.org/trainjob-ancestor-step'"}
    # The replicated jobs that a TrainJob fills in.
    - name: steps
      expression: >-
        object.spec.?template.?spec.?replicatedJobs.orValue([]).map(job, {
          'field': dyn('spec.template.spec.replicatedJobs[%s]'.format([job.?name.orValue('')])),
          'step': dyn(job.?template.?metadata.?labels[?variables.stepLabel].orValue('')),
          'replicas': job.?replicas.orValue(1),
          'containers': job.?template.?spec.?template.?spec.?containers.orValue([])
        }).filter(job, job.step in variables.containers)
    - name: ofRuntime
      expression: >-
        (size(object.spec.?mlPolicy.orValue({}).filter(key,
          key in ['torch', 'mpi', 'jax', 'xgboost', 'flux'])) > 1 ?
          ['spec.mlPolicy: has several of torch, mpi, jax, xgboost and flux (keep one)'] : []) +
        (!(object.spec.?mlPolicy.?mpi.?mpiImplementation.orValue('') in ['', 'OpenMPI']) ?
          ['spec.mlPolicy.mpi.mpiImplementation: must be OpenMPI'] : []) +
        variables.steps.map(job, job.replicas != 1,
          '%s.replicas: must be 1 (numNodes sets the number of pods)'.format([job.field])) +
        variables.steps.map(job,
          !job.containers.exists(c, c.?name.orValue('') == variables.containers[job.step]),
          '%s: needs a container named "%s"'.format([job.field, variables.containers[job.step]]))
  validations:
    - expression: size(variables.ofRuntime) == 0
      messageExpression: variables.ofRuntime.join('; ')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: covey-training-runtimes}
spec: {policyName: covey-training-runtimes, validationActions: [Deny]}
---
# A TrainJob against the runtime that it names. The API server tries the job with every runtime in
# turn, as `params`. A policy reads one kind, so a List lets two policies share their rules.
apiVersion: v1
kind: List
items:
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: {name: covey-train-jobs-cluster-runtime}
    spec:
      paramKind: {apiVersion: trainer.kubeflow.org/v1alpha1, kind: ClusterTrainingRuntime}
      <<: &against-runtime
        failurePolicy: Ignore
        matchConstraints:
          resourceRules:
            - apiGroups: [trainer.kubeflow.org]
              apiVersions: ["*"]
              operations: [CREATE]
              resources: [trainjobs]
        matchConditions:
          - name: is-its-runtime
            expression: >-
              params.metadata.name == object.spec.?runtimeRef.?name.orValue('') &&
              params.kind == object.spec.?runtimeRef.?kind.orValue('ClusterTrainingRuntime')
        variables:
          - name: jobs
            expression: params.spec.?template.?spec.?replicatedJobs.orValue([]).map(job, job.name)
          - name: reserved
            expression: >-
              params.spec.?mlPolicy.?torch.hasValue() ?
                ['PET_NNODES', 'PET_NPROC_PER_NODE', 'PET_NODE_RANK', 'PET_MASTER_ADDR',
                 'PET_MASTER_PORT'] :
              params.spec.?mlPolicy.?mpi.hasValue() ?
                ['OMPI_MCA_orte_default_hostfile', 'OMPI_MCA_plm_rsh_args',
                 'OMPI_MCA_orte_keep_fqdn_hostnames', 'OMPI_MCA_orte_set_default_slots'] :
              params.spec.?mlPolicy.?xgboost.hasValue() ?
                ['DMLC_TRACKER_URI', 'DMLC_TRACKER_PORT', 'DMLC_TASK_ID', 'DMLC_NUM_WORKER'] : []
          - name: ofFit
            expression: >-
              object.spec.?trainer.?env.orValue([]).map(entry, entry.name in variables.reserved,
                'spec.trainer.env: the runtime sets %s (remove it)'.format([entry.name])) +
              ['dataset', 'model'].map(key,
                object.spec.?initializer[?key].hasValue() &&
                  !(key + '-initializer' in variables.jobs),
                'spec.initializer.%s: needs a runtime with a job named %s-initializer'.format(
                  [key, key])) +
              object.spec.?runtimePatches.orValue([]).map(patch,
                patch.?trainingRuntimeSpec.?template.?spec.?replicatedJobs.orValue([]).exists(job,
                  !(job.name in variables.jobs)),
                'spec.runtimePatches: names a replicated job that the runtime lacks (it has %s)'
                  .format([variables.jobs.join(', ')]))
        validations:
          - expression: size(variables.ofFit) == 0
            messageExpression: variables.ofFit.join('; ')
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: {name: covey-train-jobs-runtime}
    spec:
      paramKind: {apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainingRuntime}
      <<: *against-runtime
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: covey-train-jobs-cluster-runtime}
spec:
  policyName: covey-train-jobs-cluster-runtime
  validationActions: [Deny]
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: covey-train-jobs-runtime}
spec:
  policyName: covey-train-jobs-runtime
  validationActions: [Deny]
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
