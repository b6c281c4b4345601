apiVersion: v1
kind: Service
metadata:
  name: bulkhead
spec:
  ports:
    - name: http
      port: 80
      targetPort: http
