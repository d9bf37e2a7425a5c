apiVersion: 1
providers:
  - name: loadsel
    folder: loadsel
    type: file
    options:
      path: /etc/grafana/loadsel
