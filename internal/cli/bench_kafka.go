package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"sync"

	"github.com/weirlog/weir/internal/localcluster"
)

// jvmTerminated is the JVM's exit status after a clean stop on SIGTERM.
const jvmTerminated = 143

// kafkaJVMFlags are those of kafka-server-start.sh and kafka-run-class.sh, less JMX and the GC log.
var kafkaJVMFlags = []string{
	"-Xmx1G", "-Xms1G", "-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
	"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15", "-Djava.awt.headless=true",
}

// kafkaSettings depart from Kafka's defaults only to help it, or to bound the disk.
var kafkaSettings = map[string]string{
	// Let the kernel size the socket buffers, as Weir does.
	"socket.send.buffer.bytes":            "-1",
	"socket.receive.buffer.bytes":         "-1",
	"replica.socket.receive.buffer.bytes": "-1",
	// Let a follower that lags take more in each round trip, and retry a new topic sooner.
	"replica.fetch.max.bytes":          "4194304",
	"replica.fetch.response.max.bytes": "33554432",
	"replica.fetch.backoff.ms":         "100",
	// A leader that moved in mid-run would void the run.
	"auto.leader.rebalance.enable": "false",
	// Free each run's topic at once, rather than a minute later in some other run.
	"log.segment.delete.delay.ms": "0",
	"log.initial.task.delay.ms":   "0",
}

// kafkaInstall is Apache Kafka's jars and the Java to run them.
type kafkaInstall struct {
	java, libs, version string
}

var kafkaJar = regexp.MustCompile(`^kafka_2\.\d+-(\d[\d.]*\d)\.jar$`)

func findKafka(libs string) (kafkaInstall, error) {
	entries, err := os.ReadDir(libs)
	if err != nil {
		return kafkaInstall{}, fmt.Errorf("--kafka needs the folder of Kafka's jars, which 'make kafka' fetches: %w", err)
	}
	var k kafkaInstall
	for _, entry := range entries {
		if match := kafkaJar.FindStringSubmatch(entry.Name()); match != nil {
			k.version = match[1]
		}
	}
	if k.version == "" {
		return k, fmt.Errorf("%s has no kafka_2.13-VERSION.jar: name the libs folder of Apache Kafka, or fetch one with 'make kafka'", libs)
	}
	if k.libs, err = filepath.Abs(libs); err != nil {
		return k, err
	}
	java := "java"
	if home := os.Getenv("JAVA_HOME"); home != "" {
		java = filepath.Join(home, "bin", "java")
	}
	if k.java, err = exec.LookPath(java); err != nil {
		return k, fmt.Errorf("running Kafka needs Java 17 or later: %w", err)
	}
	return k, nil
}

// command runs a class. With no file to configure it, log4j writes to the console at the given level.
func (k kafkaInstall) command(jvmFlags []string, class string, args ...string) []string {
	return slices.Concat([]string{k.java}, jvmFlags, []string{"-Dlog4j2.level=WARN", "-cp", filepath.Join(k.libs, "*"), class}, args)
}

// clusterOptions runs Kafka on the very files that would start Weir: three combined KRaft nodes.
func (k kafkaInstall) clusterOptions(overrides map[string]string) localcluster.Options {
	settings := maps.Clone(kafkaSettings)
	maps.Copy(settings, overrides)
	return localcluster.Options{Settings: settings, Wrap: func(_ int32, weir []string) []string {
		configFile := weir[len(weir)-1]
		return k.command(kafkaJVMFlags, "kafka.Kafka", configFile)
	}}
}

// format prepares the nodes' log directories, as kafka-storage.sh does.
func (k kafkaInstall) format(ctx context.Context, nodes []*localcluster.Node) error {
	// A cluster id is 16 bytes in base64, and any 21 letters and an A are that.
	clusterID := rand.Text()[:21] + "A"
	errs := make([]error, len(nodes))
	var tasks sync.WaitGroup
	for i, n := range nodes {
		tasks.Go(func() {
			argv := k.command([]string{"-XX:TieredStopAtLevel=1"}, "kafka.tools.StorageTool", "format", "--cluster-id", clusterID, "--config", n.ConfigFile)
			if output, err := exec.CommandContext(ctx, argv[0], argv[1:]...).CombinedOutput(); err != nil {
				errs[i] = fmt.Errorf("format node %d: %w\n%s", n.ID, err, output)
			}
		})
	}
	tasks.Wait()
	return errors.Join(errs...)
}
