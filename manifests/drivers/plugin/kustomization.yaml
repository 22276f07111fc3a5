# For any platform without a folder here. In a kustomization of your own, set `namespace` to the pool's and the image,
# and replace the argument `plugin` with the platform's name. docs/tasks/install.md has an example.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [rbac.yaml, deployment.yaml]
