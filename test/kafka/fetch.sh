#!/bin/sh
# Fetches Apache Kafka's jars with Maven, for the interop tests and the benchmark,
# and prints the folder that holds them. A second run does nothing.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
home=${XDG_CACHE_HOME:-$HOME/.cache}/weir/kafka-4.4.0

# The copy of the pom is written last, so it marks a complete fetch of this very list.
if ! cmp -s "$here/pom.xml" "$home/pom.xml" || [ ! -d "$home/libs" ]; then
	if ! command -v mvn >/dev/null; then
		echo "Fetching Kafka needs Maven and a JDK, 17 or later (Debian: apt-get install maven default-jdk-headless)." >&2
		exit 1
	fi
	echo "Fetching Apache Kafka into $home" >&2
	mkdir -p "$home"
	work=$(mktemp -d "$home/fetch.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	cp "$here/pom.xml" "$work/pom.xml"
	mvn --batch-mode --quiet --file "$work/pom.xml" dependency:copy-dependencies \
		-DincludeScope=runtime -DoutputDirectory="$work/libs" >&2
	rm -rf "$home/libs" "$home/pom.xml"
	mv "$work/libs" "$home/libs"
	mv "$work/pom.xml" "$home/pom.xml"
fi
echo "$home/libs"
