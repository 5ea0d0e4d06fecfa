# Writes the defaults that Volcano computes into a new job's `spec`, for programs that read them
# there. A job runs the same without this. See docs/admission.md for what it needs.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: covey-volcano-defaults}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [batch.volcano.sh], apiVersions: ["*"], operations: [CREATE], resources: [jobs]}
  variables:
    - {name: tasks, expression: "object.spec.?tasks.orValue([])"}
    - name: minimums
      expression: >-
        variables.tasks.map(task, int(
          has(task.minAvailable) ? task.minAvailable :
          task.?partitionPolicy.?minPartitions.orValue(0) > 0 ?
            task.partitionPolicy.minPartitions * task.partitionPolicy.partitionSize :
          task.?replicas.orValue(0)))
    - {name: plugins, expression: "object.spec.?plugins.orValue({})"}
    - name: implied
      expression: >-
        'mpi' in variables.plugins ? ['svc', 'ssh'] :
        ['tensorflow', 'pytorch', 'ray'].exists(name, name in variables.plugins) ? ['svc'] : []
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.tasks.transformList(i, task, task.?name.orValue('') == '', JSONPatch{
            op: 'add', path: '/spec/tasks/%d/name'.format([i]), value: 'default%d'.format([i])}) +
          variables.minimums.transformList(i, count, JSONPatch{
            op: 'add', path: '/spec/tasks/%d/minAvailable'.format([i]), value: count}) +
          (object.spec.?minAvailable.orValue(0) != 0 ? [] : [JSONPatch{
            op: 'add', path: '/spec/minAvailable', value: variables.minimums.sum()}]) +
          variables.implied.map(name, !(name in variables.plugins), JSONPatch{
            op: 'add', path: '/spec/plugins/' + name, value: []})
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: covey-volcano-defaults}
spec: {policyName: covey-volcano-defaults}
