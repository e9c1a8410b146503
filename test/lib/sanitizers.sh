# shellcheck shell=bash
#
# ASan and UBSan for a library that an ordinary server loads.  See docs/internals/testing.md.

# shellcheck disable=SC2034 # for the scripts that read this file
sanitizer_packages=(clang libclang-rt-dev llvm)
sanitizer_cflags='-O1 -g1 -fwrapv -fno-strict-aliasing -fno-omit-frame-pointer'
sanitizer_cflags+=' -fsanitize=address,undefined -Wno-ignored-attributes'

# sanitized_launcher FILE POSTGRES OPTIONS: writes a script that runs the server with the runtime
# loaded first, as ASan demands.  The server frees nothing at exit, and measures its stack by the
# addresses of variables, so two checks are off.
sanitized_launcher() {
	local runtime

	# Left to start at the first malloc(), inside p11-kit's newlocale(), ASan deadlocks the server.
	runtime=$(clang -print-file-name="libclang_rt.asan-$(uname -m).so")
	echo 'void __asan_init(void); __attribute__((constructor)) void first(void) { __asan_init(); }' |
		clang -xc -shared -fPIC -Wl,-z,initfirst -o "$1.so" -
	chmod 755 "$1.so"

	# pg_ctl restarts the program that the server takes itself for, hence the -a.
	cat >"$1" <<-END
		#!/bin/bash
		export ASAN_OPTIONS=detect_leaks=0:detect_stack_use_after_return=0:abort_on_error=1
		export UBSAN_OPTIONS='print_stacktrace=1:$3'
		export LD_PRELOAD='$runtime $1.so'
		exec -a '${2%.real}' '$2' "\$@"
	END
	chmod 755 "$1"
}

# preload_sanitizers POSTGRES REPORT_DIR: puts such a script in the place of a copy of the server.
preload_sanitizers() {
	mv "$1" "$1.real"
	sanitized_launcher "$1" "$1.real" "log_path=$2/report"
}
