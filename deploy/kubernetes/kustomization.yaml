apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/name: bulkhead
    includeSelectors: true
resources:
  - deployment.yaml
  - service.yaml
  - scaling.yaml
images:
  # Set this to where you pushed the image.
  - name: bulkhead
    newName: registry.example.com/bulkhead
    newTag: 0.1.0
