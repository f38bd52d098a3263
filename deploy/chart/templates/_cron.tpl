{{/*
A job's cron as a CronJob spells it, or nothing if Kubernetes would refuse it or fire at other times than
`fairast schedule` does. It takes `cron` and `zone`.
*/}}
{{- define "fairast.cronJobSchedule" -}}
{{- $fields := regexFindAll "\\S+" (lower .cron) -1 }}
{{- if eq (len $fields) 5 }}
{{- $minute := index $fields 0 }}{{ $hour := index $fields 1 }}{{ $day := index $fields 2 }}
{{- $weekday := include "fairast.sundayAsZero" (index $fields 4) }}
{{- /* Kubernetes knows no L, W or #, and counts weekdays up to 6. */}}
{{- $known := and (regexMatch "^[0-9*,/-]+$" $day) (regexMatch "^([0-6*,/-]|sun|mon|tue|wed|thu|fri|sat)+$" $weekday) }}
{{- /* It reads N/STEP in weekdays as ending on Saturday. */}}
{{- $known = and $known (not (regexMatch "(^|,)\\w+/" $weekday)) }}
{{- /* Cron wants both day and weekday to match if either starts with *. Kubernetes decides that by other rules. */}}
{{- $joined := or (eq $day "*") (eq $weekday "*") (not (contains "*" (print $day $weekday))) }}
{{- $steady := true }}
{{- if not (or (hasPrefix "*" $minute) (hasPrefix "*" $hour)) }}
{{- range splitList " " (include "fairast.shiftingHours" .zone | trim) }}
{{- if and . (include "fairast.hasHour" (dict "field" $hour "hour" (atoi .))) }}{{ $steady = false }}{{ end }}
{{- end }}
{{- end }}
{{- if and $known $joined $steady }}{{ append (slice $fields 0 4) $weekday | join " " }}{{ end }}
{{- end }}
{{- end }}

{{- define "fairast.sundayAsZero" -}}
{{- $items := list }}
{{- range splitList "," . }}
{{- $items = append $items (regexReplaceAll "^(7-)?7$" . "0" | replace "-7" "-6" ) }}
{{- if regexMatch "^[^7]+-7$" . }}{{ $items = append $items "0" }}{{ end }}
{{- if contains "-7/" . }}{{ $items = append $items "7" }}{{ end }}
{{- end }}
{{- join "," $items }}
{{- end }}

{{/* The hours of the day that a zone's clocks skip or repeat in the coming year; all, if Helm does not know it. */}}
{{- define "fairast.shiftingHours" -}}
{{- $zone := . }}
{{- if and (eq (dateInZone "MST" now $zone) "UTC") (not (hasSuffix "UTC" $zone)) }}{{ until 24 | join " " }}{{ end }}
{{- $today := mul (div (now | unixEpoch) 86400) 86400 }}
{{- range $days := until 367 }}
{{- $day := add $today (mul $days 86400) }}
{{- if ne (dateInZone "-0700" $day $zone) (dateInZone "-0700" (add $day 86400) $zone) }}
{{- range $hours := until 24 }}
{{- $before := add $day (mul $hours 3600) }}{{ $after := add $before 3600 }}
{{- if ne (dateInZone "-0700" $before $zone) (dateInZone "-0700" $after $zone) }}
{{- $hour := dateInZone "15" $before $zone }}
{{- printf " %d" (mod (add (atoi $hour) (ternary 0 1 (eq $hour (dateInZone "15" $after $zone)))) 24) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Not empty if a cron's `field` of hours, such as 1,4-20/2, holds the `hour`. */}}
{{- define "fairast.hasHour" -}}
{{- range splitList "," .field }}
{{- $parts := splitList "/" (replace "*" "0-23" .) }}
{{- $ends := splitList "-" (first $parts) }}
{{- $stepped := eq (len $parts) 2 }}
{{- $last := ternary 23 (atoi (last $ends)) (and $stepped (eq (len $ends) 1)) }}
{{- if has $.hour (untilStep (atoi (first $ends)) (int (add1 $last)) (ternary (atoi (last $parts)) 1 $stepped)) }}yes{{ end }}
{{- end }}
{{- end }}
