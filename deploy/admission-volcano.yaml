# Refuses Volcano's invalid objects when they are applied. See docs/admission.md.
# The policies are laid out as admission-kubeflow.yaml explains. Types and bounds are in the CRDs.
# Where Volcano's clients match the words of a refusal, a message has those words.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: covey-volcano-jobs}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [batch.volcano.sh]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [jobs]
  matchConditions:
    - {name: new-spec, expression: "oldObject == null || object.spec != oldObject.spec"}
  variables:
    - name: tasks
      expression: >-
        object.spec.?tasks.orValue([]).map(task, {
          'spec': task,
          'name': task.?name.orValue(''),
          'field': dyn('spec.tasks[%s]'.format([task.?name.orValue('')])),
          'replicas': task.?replicas.orValue(0),
          'needs': task.?dependsOn.?name.orValue([]),
          'containers': task.?template.?spec.?containers.orValue([]) +
            task.?template.?spec.?initContainers.orValue([])})
    - {name: names, expression: "variables.tasks.map(task, task.name)"}
    # A task with no name is called after its position.
    - name: unknownNeeds
      expression: >-
        variables.tasks.filter(task, task.needs.exists(name,
          !(name in variables.names) && !('' in variables.names && name.startsWith('default'))))
    # Each step drops those that wait for none of the rest. What a step leaves as it was is a cycle.
    # CEL has no loop, so a cycle behind a longer chain is left to the operator.
    - name: waiting
      expression: >-
        [variables.tasks]
          .map(rest, rest.filter(a, rest.exists(b, b.name in a.needs)))
          .map(rest, rest.filter(a, rest.exists(b, b.name in a.needs)))
          .map(rest, rest.filter(a, rest.exists(b, b.name in a.needs)))
          .map(rest, rest.filter(a, rest.exists(b, b.name in a.needs)))[0]
    - name: hasCycle
      expression: >-
        size(variables.waiting) > 0 &&
        variables.waiting.all(a, variables.waiting.exists(b, b.name in a.needs))

    - name: ofSizes
      expression: >-
        size(variables.tasks) == 0 ? ['spec.tasks: No task specified in job spec (add one)'] :
        variables.tasks.map(task, task.spec.?minAvailable.orValue(0) > task.replicas,
          "%s: 'minAvailable' is greater than 'replicas' in task (lower it to %d)".format(
            [task.field, task.replicas])) +
        variables.tasks.map(task,
          has(task.spec.partitionPolicy) && task.replicas !=
            task.spec.partitionPolicy.totalPartitions * task.spec.partitionPolicy.partitionSize,
          '%s.replicas: must be totalPartitions times partitionSize'.format([task.field])) +
        [variables.tasks.map(task, int(task.replicas)).sum()].map(total,
          object.spec.?minAvailable.orValue(0) > total,
          "spec.minAvailable: job 'minAvailable' should not be greater than total replicas" +
          ' (lower it to %d)'.format([total]))

    - name: ofTasks
      expression: >-
        oldObject != null ? [] :
        [variables.names.filter(a, a != '' && size(variables.names.filter(b, b == a)) > 1)]
          .map(twice, size(twice) > 0,
            'spec.tasks: duplicated task name %s (give each task its own)'.format([twice[0]])) +
        variables.tasks.map(task, size(object.metadata.name) + size(task.name) + 3 > 63,
          '%s: JOB-TASK-INDEX names a pod, and has over 63 characters (shorten a name)'.format(
            [task.field])) +
        variables.unknownNeeds.map(task,
          '%s.dependsOn: names a task that the job lacks'.format([task.field])) +
        (variables.hasCycle ?
          ['spec.tasks: dependsOn has a cycle, so these never start: ' +
           variables.waiting.map(task, string(task.name)).join(', ')] : [])

    - name: ofPods
      expression: >-
        oldObject != null ? [] :
        variables.tasks.map(task, size(task.spec.?template.?spec.?containers.orValue([])) == 0,
          '%s.template.spec.containers: is required'.format([task.field])) +
        variables.tasks.map(task,
          task.containers.exists(c, c.?name.orValue('') == '' || c.?image.orValue('') == ''),
          '%s.template.spec: each container needs a name and an image'.format([task.field])) +
        variables.tasks.map(task,
          !(task.spec.?template.?spec.?restartPolicy.orValue('') in
            ['', 'Always', 'OnFailure', 'Never']),
          '%s.template.spec.restartPolicy: must be Always, OnFailure or Never'.format(
            [task.field])) +
        variables.tasks.map(task,
          task.containers.exists(c, ['requests', 'limits'].exists(side,
            c.?resources[?side].orValue({}).exists(name,
              !isQuantity(string(c.resources[side][name]).trim()) ||
              quantity(string(c.resources[side][name]).trim()).isLessThan(quantity('0'))))),
          '%s.template.spec: resources must be quantities of 0 or more, like 500m or 2Gi'.format(
            [task.field]))

    - name: events
      expression: >-
        ['*', 'PodFailed', 'PodEvicted', 'PodPending', 'TaskCompleted', 'TaskFailed', 'JobUpdated',
         'Unknown']
    - name: actions
      expression: >-
        ['AbortJob', 'CompleteJob', 'RestartJob', 'RestartPartition', 'RestartPod', 'RestartTask',
         'ResumeJob', 'TerminateJob']
    # The job's list of policies, and each task's.
    - name: lists
      expression: >-
        ([{'field': dyn('spec'), 'spec': object.spec}] + variables.tasks).map(owner, {
          'field': dyn(owner.field + '.policies'),
          'policies': dyn(owner.spec.?policies.orValue([]).map(policy, {
            'action': policy.?action.orValue(''),
            'codes': dyn([?policy.?exitCode]),
            'events': dyn(policy.?events.orValue([]) + [?policy.?event].filter(e, e != ''))}))})
    - name: ofPolicies
      expression: >-
        oldObject != null ? [] :
        variables.lists.map(l, l.policies.exists(p, size(p.events) > 0 && size(p.codes) > 0),
          '%s: must not specify event and exitCode simultaneously (write two policies)'.format(
            [l.field])) +
        variables.lists.map(l, l.policies.exists(p, size(p.events) + size(p.codes) == 0),
          '%s: either event and exitCode should be specified (give each policy one)'.format(
            [l.field])) +
        variables.lists.map(l, l.policies.exists(p, p.events.exists(e, !(e in variables.events))),
          '%s: invalid policy event (use %s)'.format([l.field, variables.events.join(', ')])) +
        variables.lists.map(l,
          l.policies.exists(p, size(p.events) > 0 && !(p.action in variables.actions)),
          '%s: invalid policy action (use %s)'.format([l.field, variables.actions.join(', ')])) +
        variables.lists.map(l, l.policies.exists(p, 0 in p.codes),
          '%s: 0 is not a valid error code (use the event TaskCompleted)'.format([l.field])) +
        variables.lists.map(l,
          variables.events.exists(e, size(l.policies.filter(p, e in p.events)) > 1),
          '%s: duplicate event %s (keep one policy for it)'.format([l.field,
            variables.events.filter(e, size(l.policies.filter(p, e in p.events)) > 1)[0]])) +
        variables.lists.map(l,
          l.policies.exists(p,
            size(p.codes) > 0 && size(l.policies.filter(q, q.codes == p.codes)) > 1),
          '%s: duplicate exitCode (keep one policy for each code)'.format([l.field])) +
        variables.lists.map(l,
          l.policies.exists(p, '*' in p.events) &&
            l.policies.exists(p, p.events.exists(e, e != '*')),
          "%s: if there's * here, no other policy should be here (list the events)".format(
            [l.field]))

    - name: plugins
      expression: "['env', 'hcclrank', 'mpi', 'pytorch', 'ray', 'ssh', 'svc', 'tensorflow']"
    - {name: volumes, expression: "object.spec.?volumes.orValue([])"}
    - name: ofSettings
      expression: >-
        oldObject != null ? [] :
        object.spec.?plugins.orValue({}).map(name, !(name in variables.plugins),
          'spec.plugins.%s: there is no such plugin (use %s)'.format(
            [name, variables.plugins.join(', ')])) +
        (variables.volumes.exists(a,
          size(variables.volumes.filter(b, b.mountPath == a.mountPath)) > 1) ?
          ['spec.volumes: duplicated mountPath (give each volume its own)'] : []) +
        variables.volumes.map(v, has(v.volumeClaim) == (v.?volumeClaimName.orValue('') != ''),
          'spec.volumes[%s]: either VolumeClaim or VolumeClaimName must be specified, not both'
            .format([v.mountPath])) +
        (object.spec.?queue.orValue('') == 'root' ?
          ['spec.queue: root only holds other queues (name one of those)'] : [])

    # Volcano refuses nearly every edit. The operator can follow most, so those are left to it.
    - name: ofEdit
      expression: >-
        oldObject == null ? [] :
        size(oldObject.spec.?tasks.orValue([])) != size(variables.tasks) ?
          ['spec.tasks: job updates may not add or remove tasks (create a new job)'] :
        oldObject.spec.?queue.orValue('default') != object.spec.?queue.orValue('default') ?
          ['spec.queue: job updates may not change fields other than those that a running job ' +
           'can follow (create a new job)'] : []
  validations:
    - expression: size(variables.ofSizes) == 0
      messageExpression: variables.ofSizes.join('; ')
    - expression: size(variables.ofTasks) == 0
      messageExpression: variables.ofTasks.join('; ')
    - expression: size(variables.ofPolicies) == 0
      messageExpression: variables.ofPolicies.join('; ')
    - expression: size(variables.ofSettings) == 0
      messageExpression: variables.ofSettings.join('; ')
    - expression: size(variables.ofPods) == 0
      messageExpression: variables.ofPods.join('; ')
    - expression: size(variables.ofEdit) == 0
      messageExpression: variables.ofEdit.join('; ')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: covey-volcano-jobs}
spec: {policyName: covey-volcano-jobs, validationActions: [Deny]}
---
# The API server tries a new job with every Queue in turn, as `params`. So a policy can object to a
# queue that exists, but cannot tell that one is missing.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: covey-volcano-jobs-queue}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue}
  matchConstraints:
    resourceRules:
      - apiGroups: [batch.volcano.sh]
        apiVersions: ["*"]
        operations: [CREATE]
        resources: [jobs]
  variables:
    - {name: queue, expression: "object.spec.?queue.orValue('default')"}
    - {name: state, expression: "params.?status.?state.orValue('Open')"}
    - name: ofQueue
      expression: >-
        params.metadata.name == variables.queue && !(variables.state in ['', 'Open']) ?
          ['spec.queue: %s is %s (open it, or name another)'.format(
            [variables.queue, variables.state])] :
        params.?spec.?parent.orValue('') == variables.queue ?
          ['spec.queue: %s only holds other queues (name one of those, like %s)'.format(
            [variables.queue, params.metadata.name])] : []
  validations:
    - expression: size(variables.ofQueue) == 0
      messageExpression: variables.ofQueue.join('; ')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: covey-volcano-jobs-queue}
spec:
  policyName: covey-volcano-jobs-queue
  validationActions: [Deny]
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: covey-volcano-queues}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [scheduling.volcano.sh]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [queues]
  matchConditions:
    - name: new-spec
      expression: >-
        oldObject == null || object.?spec != oldObject.?spec ||
        ['volcano.sh/hierarchy', 'volcano.sh/hierarchy-weights'].exists(key,
          object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
  variables:
    - {name: capability, expression: "object.?spec.?capability.orValue({})"}
    - {name: deserved, expression: "object.?spec.?deserved.orValue({})"}
    - {name: guarantee, expression: "object.?spec.?guarantee.?resource.orValue({})"}
    - name: amounts
      expression: >-
        {'capability': variables.capability, 'deserved': variables.deserved,
         'guarantee.resource': variables.guarantee}
    - name: ofAmounts
      expression: >-
        variables.amounts.map(key,
          variables.amounts[key].exists(name,
            !isQuantity(string(variables.amounts[key][name])) ||
            quantity(string(variables.amounts[key][name])).isLessThan(quantity('0'))),
          'spec.' + key + ': must have quantities of 0 or more, like 500m or 2Gi')
    - name: ofOrder
      expression: >-
        variables.guarantee.map(name,
          !(name in variables.deserved) || quantity(string(variables.deserved[name])).isLessThan(
            quantity(string(variables.guarantee[name]))),
          'spec.deserved.%s: must be >= guarantee (set it to %s or more)'.format(
            [name, string(variables.guarantee[name])])) +
        variables.deserved.map(name,
          name in variables.capability && quantity(string(variables.deserved[name])).isGreaterThan(
            quantity(string(variables.capability[name]))),
          'spec.deserved.%s: must be <= capability (lower it to %s)'.format(
            [name, string(variables.capability[name])]))

    - {name: path, expression: "object.metadata.?annotations[?'volcano.sh/hierarchy'].orValue('')"}
    - name: weights
      expression: object.metadata.?annotations[?'volcano.sh/hierarchy-weights'].orValue('')
    - name: ofTree
      expression: >-
        (object.?spec.?parent.orValue('') == object.metadata.name &&
          object.metadata.name != 'root' ?
          ['spec.parent: must be another queue'] : []) +
        (variables.path + variables.weights == '' ? [] :
         size(variables.path.split('/')) != size(variables.weights.split('/')) ?
          ['metadata.annotations: volcano.sh/hierarchy and volcano.sh/hierarchy-weights ' +
           'must have the same length (give each level a weight)'] :
         !variables.weights.split('/').all(weight,
           weight.matches('^[+]?[0-9.]*[1-9][0-9.]*([eE][-+]?[0-9]+)?$')) ?
          ['metadata.annotations: volcano.sh/hierarchy-weights must be numbers above 0, like 1/2'] :
          [])
  validations:
    - expression: size(variables.ofAmounts) == 0
      messageExpression: variables.ofAmounts.join('; ')
    - expression: size(variables.ofOrder) == 0
      messageExpression: variables.ofOrder.join('; ')
    - expression: size(variables.ofTree) == 0
      messageExpression: variables.ofTree.join('; ')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: covey-volcano-queues}
spec: {policyName: covey-volcano-queues, validationActions: [Deny]}
---
# A Queue against each of the others, as `params`.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: covey-volcano-queues-tree}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue}
  matchConstraints:
    resourceRules:
      - apiGroups: [scheduling.volcano.sh]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [queues]
  variables:
    - name: ofDeletion
      expression: >-
        object != null ? [] :
        oldObject.metadata.name in ['default', 'root'] ?
          ['the queues default and root cannot be deleted (close default to keep jobs out)'] :
        params.?spec.?parent.orValue('') == oldObject.metadata.name ?
          ['the queue is the parent of %s (delete that first)'.format([params.metadata.name])] : []
    # The parent, then the child, if the two are that.
    - name: pair
      expression: >-
        object == null || (oldObject != null && object.?spec == oldObject.?spec) ? [] :
        params.?spec.?parent.orValue('') == object.metadata.name ? [object, params] :
        object.?spec.?parent.orValue('') == params.metadata.name ? [params, object] : []
    - name: limits
      expression: variables.pair.map(queue, queue.?spec.?capability.orValue({}))
    - name: ofCapability
      expression: >-
        size(variables.pair) == 0 || variables.pair[0].metadata.name == 'root' ? [] :
        variables.limits[1].map(name,
          name in variables.limits[0] &&
            quantity(string(variables.limits[0][name])).isGreaterThan(quantity('0')) &&
            quantity(string(variables.limits[1][name])).isGreaterThan(
              quantity(string(variables.limits[0][name]))),
          'spec.capability.%s: %s cannot have more than its parent %s (change one of them)'.format(
            [name, variables.pair[1].metadata.name, variables.pair[0].metadata.name]))
  validations:
    - expression: size(variables.ofDeletion) == 0
      messageExpression: variables.ofDeletion.join('; ')
    - expression: size(variables.ofCapability) == 0
      messageExpression: variables.ofCapability.join('; ')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: covey-volcano-queues-tree}
spec:
  policyName: covey-volcano-queues-tree
  validationActions: [Deny]
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
