{{- define "drift-watch.selector" -}}
app.kubernetes.io/name: drift-watch
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "drift-watch.rules" -}}
groups:
  - name: tillerless
    rules:
      - alert: HelmReleaseDrifted
        expr: tillerless_release_drifted_objects > 0
        for: {{ .Values.alerts.driftFor }}
        labels: {severity: warning}
        annotations:
          summary: {{ "{{ $value }} objects of {{ $labels.namespace }}/{{ $labels.release }} have drifted" | quote }}
          description: {{ "See them with: kubectl tillerless diff {{ $labels.release }} -n {{ $labels.namespace }}" | quote }}
      - alert: HelmReleaseUnchecked
        expr: tillerless_release_unchecked_objects > 0
        for: {{ .Values.alerts.uncheckedFor }}
        labels: {severity: warning}
        annotations:
          summary: {{ "{{ $value }} objects of {{ $labels.namespace }}/{{ $labels.release }} cannot be checked" | quote }}
      - alert: DriftCheckFailing
        expr: tillerless_last_check_success == 0
        for: {{ .Values.alerts.uncheckedFor }}
        labels: {severity: warning}
        annotations:
          summary: The drift check cannot read everything; its log says why
      - alert: DriftCheckOverdue
        expr: time() - tillerless_last_check_timestamp_seconds > {{ int .Values.alerts.overdueSeconds }} or absent(tillerless_last_check_success)
        for: {{ .Values.alerts.driftFor }}
        labels: {severity: warning}
        annotations:
          summary: The drift check has stopped, or is not scraped
{{- end -}}
