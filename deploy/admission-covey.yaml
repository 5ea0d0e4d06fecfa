# Refuses the common mistakes in a CoveyJob when it is applied. See docs/admission.md.
# The policy is laid out as admission-kubeflow.yaml explains.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: covey-jobs}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [covey.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [coveyjobs]
  matchConditions:
    - {name: new-spec, expression: "oldObject == null || object.spec != oldObject.spec"}
  variables:
    # Those of `covey schema`, which a test compares.
    - name: jobFields
      expression: >-
        ['after', 'cluster', 'code', 'command', 'env', 'framework', 'gracePeriod', 'hostname',
         'image', 'labels', 'metrics', 'name', 'objects', 'output', 'params', 'plugins', 'preload',
         'priority', 'queue', 'resumable', 'retries', 'roles', 'rules', 'schedule', 'shell',
         'shipWorkdir', 'stallTimeout', 'startTimeout', 'steps', 'success', 'sweep', 'target',
         'template', 'timeout', 'version', 'volumes', 'workdir']
    - name: roleFields
      expression: >-
        ['command', 'completion', 'dependsOn', 'elastic', 'env', 'hostname', 'image', 'launch',
         'minSucceeded', 'pod', 'processes', 'readyPort', 'replicas', 'resources', 'rules',
         'workdir']
    - name: policyFields
      expression: >-
        ['cleanPodPolicy', 'managedBy', 'schedulingPolicy', 'suspend', 'ttlSecondsAfterFinished']
    - name: roles
      expression: >-
        !has(object.spec.roles) || object.spec.roles == null ?
          [{'field': dyn('spec.roles.worker'), 'spec': dyn({})}] :
        object.spec.roles.map(name, {
          'field': dyn('spec.roles.' + name),
          'spec': object.spec.roles[name] == null ? dyn({}) : object.spec.roles[name]})
    - name: jobAndRoles
      expression: "[{'field': dyn('spec'), 'spec': object.spec}] + variables.roles"

    - name: ofFields
      expression: >-
        object.spec.map(key,
          !(key in variables.jobFields + ['runPolicy']) && !key.matches('^(x-|[.])'),
          'spec.%s: unknown field (%s)'.format([key,
            key in variables.roleFields ? 'this goes in a role' : 'see `covey schema`'])) +
        variables.roles.map(role, role.spec.exists(key, !(key in variables.roleFields)),
          '%s.%s: unknown field (a role has %s)'.format([role.field,
            role.spec.filter(key, !(key in variables.roleFields))[0],
            variables.roleFields.join(', ')])) +
        object.spec.?runPolicy.orValue({}).map(key, !(key in variables.policyFields),
          'spec.runPolicy.%s: unknown field (it has %s)'.format(
            [key, variables.policyFields.join(', ')]))

    - name: advice
      expression: >-
        {'code': 'put the code in the image or on a volume',
         'sweep': 'create one object for each job', 'objects': 'apply them beside the job',
         'steps': "use Volcano's JobFlow, or `covey submit`",
         'after': "use Volcano's JobFlow, or `covey submit`",
         'schedule': "use Volcano's CronJob, or `covey submit`"}
    - name: ofSubmitter
      expression: >-
        variables.advice.map(key,
          key in object.spec && object.spec[key] != null && size(object.spec[key]) > 0,
          'spec.%s: a CoveyJob cannot have this (%s)'.format([key, variables.advice[key]])) +
        variables.jobAndRoles.map(part,
          has(part.spec.env) && type(part.spec.env) == map && part.spec.env.exists(name,
            type(part.spec.env[name]) == map &&
            part.spec.env[name].exists(key, key in ['fromEnv', 'fromFile'])),
          '%s.env: a CoveyJob cannot have fromEnv or fromFile (use {secret: NAME/KEY})'.format(
            [part.field]))

    # A parameter may stand in any value, so text is not judged where it has one.
    - name: ofValues
      expression: >-
        (!object.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$') ?
          ['metadata.name: names a Service, so use at most 63 lower-case letters, digits and ' +
           'dashes, and start with a letter'] : []) +
        variables.jobAndRoles.map(part,
          has(part.spec.workdir) && type(part.spec.workdir) == string &&
            !part.spec.workdir.matches('^(/|[$]|$)'),
          '%s.workdir: must be an absolute path in the image'.format([part.field])) +
        variables.roles.map(role,
          has(role.spec.replicas) && type(role.spec.replicas) == int && role.spec.replicas < 0,
          '%s.replicas: must be 0 or more'.format([role.field])) +
        (!has(object.spec.image) && variables.roles.all(role,
          !has(role.spec.image) && !has(role.spec.pod)) ?
          ['spec.image: is required, unless each role has its own'] : [])
  validations:
    - expression: size(variables.ofFields) == 0
      messageExpression: variables.ofFields.join('; ')
    - expression: size(variables.ofSubmitter) == 0
      messageExpression: variables.ofSubmitter.join('; ')
    - expression: size(variables.ofValues) == 0
      messageExpression: variables.ofValues.join('; ')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: covey-jobs}
spec: {policyName: covey-jobs, validationActions: [Deny]}
