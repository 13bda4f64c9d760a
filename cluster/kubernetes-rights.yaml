# All that `daskshap submit` needs, as a service account for your scheduler or CI:
#   kubectl --namespace NAMESPACE apply -f cluster/kubernetes-rights.yaml
# Whoever may create a DaskJob can run any image in that namespace, with its secrets.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: daskshap-submitter
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: daskshap-submitter
rules:
  - apiGroups: [kubernetes.dask.org]
    resources: [daskjobs]
    verbs: [create, delete, get, list, watch]
  # The job's file, and the certificate with which its pods talk.
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [create, delete, get, patch]  # some clusters let only who may delete one give it an owner
  - apiGroups: [""]
    resources: [pods, pods/log]
    verbs: [get]

  # The rest is only for a cluster file with a schedule.
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [create, get, patch]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [create, get, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [create, get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: daskshap-submitter
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: daskshap-submitter
subjects:
  - kind: ServiceAccount
    name: daskshap-submitter
