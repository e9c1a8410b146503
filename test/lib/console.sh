# shellcheck shell=bash
#
# Builds or checks weir-console, for scripts that run from the top of the checkout.

. test/lib/packages.sh

# make_console [GOAL...]: installs what the console's Makefile needs, and runs it.
make_console() {
	need_packages gcc make libc6-dev pkgconf libpq-dev libmicrohttpd-dev
	command -v npm >/dev/null || need_packages npm
	# Two tests of the console may run side by side.
	MAKEFLAGS='' flock console/Makefile make -s -C console "$@"
}
