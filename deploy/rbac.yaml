# What the operator does in a job's namespace. With --namespaces, a RoleBinding in each of them can
# take the place of the ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: covey-operator}
rules:
  # `patch` is for the annotation with a job's state, and `delete` for ttlSecondsAfterFinished.
  - apiGroups: [kubeflow.org]
    resources: [tfjobs, pytorchjobs, mpijobs, xgboostjobs, paddlejobs, jaxjobs, mxjobs]
    verbs: [list, watch, patch, delete]
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [list, watch, patch, delete]}
  # `create` is for the jobs of CronJobs and JobFlows.
  - apiGroups: [batch.volcano.sh]
    resources: [jobs]
    verbs: [create, get, list, watch, patch, delete]
  - {apiGroups: [batch.volcano.sh], resources: [cronjobs], verbs: [get, list, watch]}
  - {apiGroups: [flow.volcano.sh], resources: [jobflows, jobtemplates], verbs: [get, list, watch]}
  - {apiGroups: [covey.dev], resources: [coveyjobs], verbs: [list, watch, patch, delete]}
  - apiGroups: [kubeflow.org, trainer.kubeflow.org, batch.volcano.sh, flow.volcano.sh, covey.dev]
    resources: ["*/status"]
    verbs: [patch]
  # Some clusters ask for this of whoever sets blockOwnerDeletion.
  - apiGroups: [kubeflow.org, trainer.kubeflow.org, batch.volcano.sh, flow.volcano.sh, covey.dev]
    resources: ["*/finalizers"]
    verbs: [update]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainingruntimes, clustertrainingruntimes]
    verbs: [get]
  - {apiGroups: [bus.volcano.sh], resources: [commands], verbs: [list, watch, delete]}
  # Only a ClusterRoleBinding gives these three. Without them, jobs do not wait in queues.
  - {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [create, list, watch, patch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues/status], verbs: [patch]}
  # To tell why a pod failed.
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  # `get` tells whose an object is when its name is taken.
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, watch, delete]}
  - {apiGroups: [""], resources: [services], verbs: [create, get, delete]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create, get, patch]}
  - {apiGroups: [""], resources: [secrets, persistentvolumeclaims], verbs: [create, get]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create, get]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - apiGroups: [scheduling.volcano.sh, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [create, get, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: covey-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: covey-operator}
subjects: [{kind: ServiceAccount, name: covey-operator, namespace: covey-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: covey-operator-lease, namespace: covey-system}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [covey-operator]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: covey-operator-lease, namespace: covey-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: covey-operator-lease}
subjects: [{kind: ServiceAccount, name: covey-operator, namespace: covey-system}]
