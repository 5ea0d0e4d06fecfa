# Refuses Volcano's invalid JobFlows and CronJobs when they are applied. See docs/admission.md.
# The policies are laid out as admission-kubeflow.yaml explains. Types and bounds are in the CRDs.
# Where Volcano's clients match the words of a refusal, a message has those words.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: covey-volcano-jobflows}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [flow.volcano.sh]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [jobflows]
  matchConditions:
    - {name: new-spec, expression: "oldObject == null || object.spec != oldObject.spec"}
  variables:
    - name: flows
      expression: >-
        object.spec.?flows.orValue([]).map(flow,
          {'name': flow.name, 'needs': flow.?dependsOn.?targets.orValue([])})
    - {name: names, expression: "variables.flows.map(flow, flow.name)"}
    - name: ofTargets
      expression: >-
        variables.flows.map(flow, flow.needs.exists(name, !(name in variables.names)),
          'spec.flows[%s].dependsOn: jobflow Flow is not DAG: vertex is not defined (add %s)'.format(
            [flow.name, flow.needs.filter(name, !(name in variables.names))[0]]))
    # As for a job's tasks, a cycle behind a longer chain is left to the operator.
    - name: waiting
      expression: >-
        [variables.flows]
          .map(rest, rest.filter(a, rest.exists(b, b.name in a.needs)))
          .map(rest, rest.filter(a, rest.exists(b, b.name in a.needs)))
          .map(rest, rest.filter(a, rest.exists(b, b.name in a.needs)))
          .map(rest, rest.filter(a, rest.exists(b, b.name in a.needs)))[0]
    - name: ofOrder
      expression: >-
        size(variables.waiting) > 0 &&
        variables.waiting.all(a, variables.waiting.exists(b, b.name in a.needs)) ?
          ['spec.flows: jobflow Flow is not DAG, so these never start: ' +
           variables.waiting.map(flow, string(flow.name)).join(', ')] : []
  validations:
    - expression: size(variables.ofTargets) == 0
      messageExpression: variables.ofTargets.join('; ')
    - expression: size(variables.ofOrder) == 0
      messageExpression: variables.ofOrder.join('; ')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: covey-volcano-jobflows}
spec: {policyName: covey-volcano-jobflows, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: covey-volcano-cronjobs}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [batch.volcano.sh]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [cronjobs]
  matchConditions:
    - {name: new-spec, expression: "oldObject == null || object.spec != oldObject.spec"}
  variables:
    - {name: line, expression: "object.spec.schedule.trim().lowerAscii()"}
    - {name: fields, expression: "variables.line.findAll(r'\\S+')"}
    # What each field may have before a step. Backward ranges are left to the operator.
    - name: values
      expression: >-
        ['[0-5]?[0-9]', '[01]?[0-9]|2[0-3]', '[1-9]|[12][0-9]|3[01]',
         '[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec',
         '[0-7]|sun|mon|tue|wed|thu|fri|sat']
    - name: isCronLine
      expression: >-
        variables.line.matches('^@(yearly|annually|monthly|weekly|daily|midnight|hourly)$') ||
        variables.line.matches('^@every +([0-9.]+[a-z]*)+$') ||
        size(variables.fields) == 5 && [0, 1, 2, 3, 4].all(i,
          variables.fields[i].split(',').all(item, item == '' || item.matches(
            '^([*?]|0*(V)(-0*(V))?)(/0*[1-9][0-9]*)?$'.replace('V', variables.values[i]))))
    - name: ofSchedule
      expression: >-
        (variables.line.contains('tz') ?
          ['spec.schedule: should not contain TZ or CRON_TZ (use spec.timeZone)'] :
         !variables.isCronLine ?
          ['spec.schedule: is not a valid cron expression (write it like "30 2 * * mon-fri")'] :
          []) +
        (has(object.spec.timeZone) && (object.spec.timeZone.lowerAscii() == 'local' ||
          !object.spec.timeZone.matches('^[A-Za-z][-A-Za-z0-9_+]*(/[A-Za-z][-A-Za-z0-9_+]*)*$')) ?
          ['spec.timeZone: unknown timeZone (write it like Europe/Berlin or UTC)'] : [])
    - name: ofJobs
      expression: >-
        (size(object.metadata.name) > 52 ?
          ['metadata.name: must be no more than 52 characters, since its jobs add a time'] : []) +
        (size(object.spec.jobTemplate.?spec.?tasks.orValue([])) == 0 ?
          ['spec.jobTemplate.spec.tasks: No task specified in job spec (add one)'] : [])
  validations:
    - expression: size(variables.ofSchedule) == 0
      messageExpression: variables.ofSchedule.join('; ')
    - expression: size(variables.ofJobs) == 0
      messageExpression: variables.ofJobs.join('; ')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: covey-volcano-cronjobs}
spec: {policyName: covey-volcano-cronjobs, validationActions: [Deny]}
