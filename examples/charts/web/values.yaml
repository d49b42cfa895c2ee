image: shop/web:1.4.2
replicas: 2
databasePassword: only-for-the-demo
