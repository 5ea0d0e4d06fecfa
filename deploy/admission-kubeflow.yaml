# Refuses invalid jobs of kubeflow.org when they are applied. See docs/admission.md.
# A variable that a validation reads is a list of messages, which is empty for a valid job.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: covey-kubeflow-jobs}
spec:
  # The operator checks every job again, so one that a rule cannot read is left to it.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [kubeflow.org]
        apiVersions: [v1, v2beta1]
        operations: [CREATE, UPDATE]
        resources: [tfjobs, pytorchjobs, mpijobs, xgboostjobs, paddlejobs, jaxjobs, mxjobs]
  matchConditions:
    # A job from before the policy still has to take annotations and lose finalizers.
    - {name: new-spec, expression: "oldObject == null || object.spec != oldObject.spec"}
  variables:
    - {name: kind, expression: request.kind.kind}
    - {name: isMpiV2, expression: "request.kind.version == 'v2beta1'"}
    # `types` is empty where any is taken. `single` has one replica, and `needed` has to be there.
    - name: facts
      expression: >-
        {
          'TFJob': {'map': 'tf', 'container': 'tensorflow', 'types': ''},
          'PyTorchJob': {'map': 'pytorch', 'container': 'pytorch', 'types': 'Master, Worker',
                         'single': 'Master'},
          'XGBoostJob': {'map': 'xgb', 'container': 'xgboost', 'types': 'Master, Worker',
                         'single': 'Master', 'needed': 'Master'},
          'PaddleJob': {'map': 'paddle', 'container': 'paddle', 'types': 'Master, Worker'},
          'JAXJob': {'map': 'jax', 'container': 'jax', 'types': 'Worker'},
          'MXJob': {'map': 'mx', 'container': 'mxnet', 'types': ''},
          'MPIJob': {'map': 'mpi', 'types': variables.isMpiV2 ? '' : 'Launcher, Worker',
                     'single': 'Launcher', 'needed': 'Launcher'}
        }[variables.kind]
    - {name: key, expression: "variables.facts.map + 'ReplicaSpecs'"}
    - {name: specs, expression: "object.spec[?variables.key].orValue({})"}
    - name: roles
      expression: >-
        variables.specs.map(type, variables.specs[type] != null, {
          'type': dyn(type.lowerAscii()),
          'field': dyn('spec.' + variables.key + '.' + type),
          'replicas': variables.specs[type].?replicas.orValue(1),
          'containers': variables.specs[type].?template.?spec.?containers.orValue([])})
    - {name: types, expression: "variables.roles.map(role, role.type)"}
    # The layouts of the first generations, which only the operator checks.
    - {name: isEarly, expression: "has(object.spec.replicaSpecs) || has(object.spec.template)"}

    - name: ofRoles
      expression: >-
        variables.isEarly ? [] :
        size(variables.roles) == 0 ?
          ['spec.' + variables.key + ': is required (list the replica types, like Worker)'] :
        variables.roles.map(role,
          variables.facts.types != '' &&
            !(role.type in variables.facts.types.lowerAscii().split(', ')),
          '%s: a %s has no such replica type (use %s)'.format(
            [role.field, variables.kind, variables.facts.types])) +
        variables.roles.map(role,
          role.type == variables.facts.?single.orValue('').lowerAscii() && role.replicas != 1,
          '%s.replicas: must be 1 (put the others under Worker)'.format([role.field])) +
        (has(variables.facts.needed) && !(variables.facts.needed.lowerAscii() in variables.types) ?
          ['spec.%s.%s: is required'.format([variables.key, variables.facts.needed])] : []) +
        (variables.kind == 'TFJob' && 'chief' in variables.types && 'master' in variables.types ?
          ['spec.tfReplicaSpecs: has both Chief and Master (keep one)'] : [])

    - name: ofContainers
      expression: >-
        variables.roles.map(role, size(role.containers) == 0,
          '%s.template.spec.containers: is required'.format([role.field])) +
        variables.roles.map(role, role.containers.exists(c, c.?image.orValue('') == ''),
          '%s.template.spec.containers: each needs an image'.format([role.field])) +
        variables.roles.map(role,
          has(variables.facts.container) && size(role.containers) > 0 &&
            !role.containers.exists(c, c.?name.orValue('') == variables.facts.container),
          '%s.template.spec.containers: the one that trains must be named "%s"'.format(
            [role.field, variables.facts.container]))

    - name: managers
      expression: >-
        [variables.isMpiV2 ? 'kubeflow.org/mpi-operator' : 'kubeflow.org/training-operator',
         'kueue.x-k8s.io/multikueue']
    - {name: manager, expression: "object.spec.?runPolicy.?managedBy.orValue('')"}
    - name: ofSettings
      expression: >-
        (!object.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$') ?
          ['metadata.name: names a Service, so use at most 63 lower-case letters, digits and ' +
           'dashes, and start with a letter'] : []) +
        ((variables.isMpiV2 || !(variables.kind in ['JAXJob', 'MXJob', 'MPIJob'])) &&
          !(variables.manager in variables.managers + ['']) &&
          !variables.manager.startsWith('covey.dev/') ?
          ['spec.runPolicy.managedBy: must be %s, or start with covey.dev/'.format(
            [variables.managers.join(' or ')])] : []) +
        (oldObject != null && variables.kind in ['TFJob', 'XGBoostJob', 'PaddleJob'] &&
          variables.manager != oldObject.spec.?runPolicy.?managedBy.orValue('') ?
          ['spec.runPolicy.managedBy: cannot change (delete the job and create it again)'] : []) +
        (variables.kind == 'PyTorchJob' && has(object.spec.elasticPolicy) &&
          !('worker' in variables.types) ?
          ['spec.elasticPolicy: needs a Worker in spec.pytorchReplicaSpecs'] : []) +
        (has(object.spec.nprocPerNode) && object.spec.?elasticPolicy.?nProcPerNode.hasValue() ?
          ['spec.elasticPolicy.nProcPerNode: does not go with spec.nprocPerNode (keep that one)'] :
          [])

    - name: ofMpi
      expression: >-
        !variables.isMpiV2 ? [] :
        (object.spec.?slotsPerWorker.orValue(1) < 0 ?
          ['spec.slotsPerWorker: must be 0 or more'] : []) +
        (!(object.spec.?mpiImplementation.orValue('') in ['', 'OpenMPI', 'Intel', 'MPICH']) ?
          ['spec.mpiImplementation: must be OpenMPI, Intel or MPICH'] : []) +
        (!(object.spec.?runPolicy.?cleanPodPolicy.orValue('None') in ['None', 'Running', 'All']) ?
          ['spec.runPolicy.cleanPodPolicy: must be None, Running or All'] : []) +
        ['backoffLimit', 'activeDeadlineSeconds', 'ttlSecondsAfterFinished'].map(key,
          object.spec.?runPolicy[?key].orValue(0) < 0,
          'spec.runPolicy.' + key + ': must be 0 or more')
  validations:
    - expression: size(variables.ofRoles) == 0
      messageExpression: variables.ofRoles.join('; ')
    - expression: size(variables.ofContainers) == 0
      messageExpression: variables.ofContainers.join('; ')
    - expression: size(variables.ofSettings) == 0
      messageExpression: variables.ofSettings.join('; ')
    - expression: size(variables.ofMpi) == 0
      messageExpression: variables.ofMpi.join('; ')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: covey-kubeflow-jobs}
spec: {policyName: covey-kubeflow-jobs, validationActions: [Deny]}
