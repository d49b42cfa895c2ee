// What meshes, policy engines and the keepers of certificates and secrets write.
import { listAt, own, stringAt } from '../../core/json.ts';
import type { ControllerWrite } from './controller-write.ts';
import { ADMISSION } from './controller-write.ts';
import {
  annotationPaths,
  CERTIFICATE_ROTATOR,
  caBundles,
  dataKeys,
  github,
  INGRESS,
  labelPaths,
  PEM,
  SET,
  WEBHOOKS,
} from './shorthands.ts';

const webhookCertificate = (managers: string[], source: string): ControllerWrite => ({
  managers,
  kinds: ['Secret'],
  paths: dataKeys('ca.crt', 'ca.key', 'tls.crt', 'tls.key'),
  value: PEM,
  source,
});
const failsClosed = (managers: string[], source: string): ControllerWrite => ({
  managers,
  kinds: WEBHOOKS,
  paths: ['webhooks[].failurePolicy'],
  changes: SET,
  value: 'Fail',
  source,
});
const issuedSecret = {
  managers: ['cert-manager-certificates-issuing'],
  kinds: ['Secret'],
  changes: SET,
  markers: ['cert-manager.io/certificate-name'],
  source: github('cert-manager/cert-manager', 'pkg/controller/certificates/issuing/internal/secret.go'),
};

export const SECURITY_WRITES: Record<string, ControllerWrite[]> = {
  'cert-manager': [
    caBundles(
      ['cert-manager-cainjector', 'cainjector'],
      github('cert-manager/cert-manager', 'pkg/controller/cainjector/reconciler.go'),
      [
        'cert-manager.io/inject-ca-from',
        'cert-manager.io/inject-ca-from-secret',
        'cert-manager.io/inject-apiserver-ca',
      ],
    ),
    {
      managers: ['cert-manager-challenges'],
      kinds: [INGRESS],
      paths: ['spec.rules[]'],
      element: (element) => {
        const paths = own(element, 'http') ? listAt(element, 'http', 'paths') : [element];
        return (
          paths.length > 0 && paths.every((path) => stringAt(path, 'path')?.startsWith('/.well-known/acme-challenge/'))
        );
      },
      source: github('cert-manager/cert-manager', 'pkg/issuer/acme/http/ingress.go'),
    },
    {
      ...issuedSecret,
      paths: dataKeys('tls.crt', 'tls.key', 'ca.crt'),
      value: PEM,
    },
    {
      ...issuedSecret,
      paths: dataKeys('keystore.p12|keystore.jks|truststore.p12|truststore.jks|key.der|tls-combined.pem'),
    },
  ],
  Istio: [
    caBundles(['pilot-discovery'], github('istio/istio', 'pkg/webhooks/webhookpatch.go'), ['istio.io/rev']),
    failsClosed(['pilot-discovery'], github('istio/istio', 'pkg/webhooks/validation/controller/controller.go')),
  ],
  Linkerd: [
    {
      managers: [ADMISSION],
      kinds: ['Service'],
      paths: annotationPaths('config.linkerd.io/opaque-ports'),
      value: /^[\d,-]+$/,
      source: github('linkerd/linkerd2', 'pkg/inject/inject.go'),
    },
  ],
  Kyverno: [
    {
      managers: [ADMISSION],
      kinds: ['*'],
      paths: annotationPaths(
        'policies.kyverno.io/*patches',
        'kyverno.io/verify-images*',
        'kyverno.io/image-verification-outcomes',
      ),
      source: github('kyverno/kyverno', 'api/kyverno/constants.go'),
    },
    {
      managers: ['Kyverno', 'kyverno', 'background-controller'],
      kinds: ['*'],
      paths: labelPaths('generate.kyverno.io/clone-source'),
      source: github('kyverno/kyverno', 'pkg/background/generate/source.go'),
    },
  ],
  Gatekeeper: [
    caBundles(['gatekeeper'], CERTIFICATE_ROTATOR, ['gatekeeper.sh/system']),
    webhookCertificate(['gatekeeper'], CERTIFICATE_ROTATOR),
  ],
  'external-secrets': [
    {
      managers: ['externalsecrets.external-secrets.io/*'],
      kinds: ['Secret'],
      paths: ['data', 'immutable'],
      changes: SET,
      markers: ['reconcile.external-secrets.io/data-hash'],
      source: github(
        'external-secrets/external-secrets',
        'pkg/controllers/externalsecret/externalsecret_controller.go',
      ),
    },
    caBundles(
      ['external-secrets'],
      github('external-secrets/external-secrets', 'pkg/controllers/webhookconfig/webhookconfig.go'),
      ['external-secrets.io/component'],
    ),
    webhookCertificate(
      ['external-secrets'],
      github('external-secrets/external-secrets', 'pkg/controllers/crds/crds_controller.go'),
    ),
  ],
  'kube-webhook-certgen': [
    failsClosed(
      ['kube-webhook-certgen'],
      github('kubernetes/ingress-nginx', 'images/kube-webhook-certgen/rootfs/pkg/k8s/k8s.go'),
    ),
  ],
};
