# The tutorial's release, with one value changed.
releases:
  - name: web
    namespace: shop
    chart: ../charts/web
    values:
      - replicas: 3
