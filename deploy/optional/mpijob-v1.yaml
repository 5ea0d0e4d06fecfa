# Only for MPIJobs of kubeflow.org/v1, whose launcher uses `kubectl exec` on its workers. The
# operator can only grant that right if it has it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: covey-operator-mpijob-v1}
rules:
  - {apiGroups: [""], resources: [pods/exec], verbs: [create, get]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [create, get]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles], verbs: [create, get, patch]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: [create, get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: covey-operator-mpijob-v1}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: covey-operator-mpijob-v1}
subjects: [{kind: ServiceAccount, name: covey-operator, namespace: covey-system}]
