# shellcheck shell=bash
#
# Counts checks that pass, fail and are skipped.

passed=0
failed=0
skipped=0
tallies=()

# The exit status of a check that has tested nothing.
nothing_ran=77

# report LABEL COMMAND...: runs a check, and shows what it printed only if it fails.
#
# A check prints a line "skipped: REASON" for each part that it leaves out, and each counts as
# skipped.  What is left of the check counts as passed, unless it exits with $nothing_ran.
report() {
	local label=$1 began=$SECONDS output status=0 reasons reason
	shift

	output=$(mktemp)
	"$@" >"$output" 2>&1 || status=$?
	mapfile -t reasons < <(sed -n 's/^skipped: //p' "$output")
	if [ "$status" = 0 ]; then
		passed=$((passed + 1))
		echo "ok    $label ($((SECONDS - began)) s)"
	elif [ "$status" != "$nothing_ran" ] || [ ${#reasons[@]} = 0 ]; then
		failed=$((failed + 1))
		echo "FAIL  $label"
		head -n "${WEIR_REPORT_LINES:-80}" "$output"
	fi
	[ "$status" = "$nothing_ran" ] || label="part of $label"
	for reason in "${reasons[@]}"; do
		skipped=$((skipped + 1))
		echo "skip  $label: $reason"
	done
	rm "$output"
}

# report_aside COMMAND...: runs a command that reports, beside up to WEIR_TEST_JOBS less one others.
# Tests mostly wait for their servers, so there are more jobs than cores.
report_aside() {
	while [ "$(jobs -pr | wc -l)" -ge "${WEIR_TEST_JOBS:-$(($(nproc) + 1))}" ]; do
		wait -n || true
	done
	tallies+=("$(mktemp)")
	count_into "${tallies[-1]}" "$@" &
}

count_into() {
	local passed=0 failed=0 skipped=0

	"${@:2}"
	echo "$passed $failed $skipped" >"$1"
}

# Waits for those commands.  One that did not come to its end counts as a failure.
await_reports() {
	local tally good bad left_out

	wait
	for tally in "${tallies[@]}"; do
		read -r good bad left_out <"$tally" || good=0 bad=1 left_out=0
		passed=$((passed + good)) failed=$((failed + bad)) skipped=$((skipped + left_out))
		rm "$tally"
	done
	tallies=()
}

# skip REASON: a check that cannot be made here.
skip() {
	echo "skipped: $1"
	return "$nothing_ran"
}

# run_tap FILE: a check that runs a TAP test.  Tests in a row with one reason are one skipped part.
run_tap() {
	local tap status=0

	tap=$(timeout "${WEIR_TEST_TIMEOUT:-300}" prove --verbose -I test/lib "$1") || status=$?
	grep -vE '^ok [0-9]+' <<<"$tap"
	sed -nE 's/^(.* \.\. )?skipped: /skipped: /p; s/^ok [0-9]+ # skip */skipped: /Ip' <<<"$tap" | uniq
	[ "$status" = 0 ] || return 1
	awk '/^ok [0-9]+/ && !/^ok [0-9]+ # skip/ { ran = 1 } END { exit !ran }' <<<"$tap" ||
		return "$nothing_ran"
}

report_totals() {
	local totals="$passed passed, $failed failed"

	[ "$skipped" = 0 ] || totals+=", $skipped skipped"
	echo "$totals"
	[ "$failed" = 0 ]
}
