package engine

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/weirlog/weir/internal/vfs"
)

// Identity says whose directory this is.
type Identity struct {
	// DirID is random, and new whenever the directory is, so that a swapped or
	// wiped disk is noticed.
	DirID     [16]byte
	NodeID    int32  // -1 until claimed
	ClusterID string // empty until claimed
}

const identityMagic = "WDIR"

func (id Identity) encode() []byte {
	e := newEncoder(identityMagic)
	e.id(id.DirID)
	e.ints(int64(id.NodeID))
	e.text(id.ClusterID)
	return e.finish()
}

func decodeIdentity(data []byte) (Identity, error) {
	d := newDecoder(identityMagic, data)
	id := Identity{DirID: d.id(), NodeID: d.int32(), ClusterID: d.text()}
	return id, d.finish()
}

// Identity returns the directory's identity.
func (s *Store) Identity() Identity { return *s.identity.Load() }

// Claim durably records the node and the cluster that the directory belongs to,
// or fails if it belongs to others. An empty clusterID means not known yet.
func (s *Store) Claim(nodeID int32, clusterID string) error {
	s.rootMu.Lock()
	defer s.rootMu.Unlock()
	id := s.Identity()
	switch err := s.usable(); {
	case err != nil:
		return err
	case nodeID < 0:
		return fmt.Errorf("bad node id %d", nodeID)
	case id.NodeID >= 0 && id.NodeID != nodeID:
		return fmt.Errorf("%s holds the data of node %d, and this is node %d: set node.id=%d, or point log.dirs at another directory",
			s.dir, id.NodeID, nodeID, id.NodeID)
	case id.ClusterID != "" && clusterID != "" && id.ClusterID != clusterID:
		return fmt.Errorf("%s holds the data of cluster %s, and this is cluster %s: check controller.quorum.voters, or point log.dirs at an empty directory",
			s.dir, id.ClusterID, clusterID)
	}
	claimed := Identity{id.DirID, nodeID, cmp.Or(id.ClusterID, clusterID)}
	if claimed == id {
		return nil
	}
	return s.writeError(s.writeIdentity(claimed))
}

func (s *Store) writeIdentity(id Identity) error {
	if err := s.replaceFile(s.path(identityFile), id.encode()); err != nil {
		return err
	}
	if err := s.fs.SyncDir(s.dir); err != nil {
		return err
	}
	s.identity.Store(&id)
	return nil
}

// Names that only Kafka makes, in a log directory and in a partition's folder.
var (
	kafkaRootFiles = []string{
		"meta.properties", "bootstrap.checkpoint", "__cluster_metadata-0", ".kafka_cleanshutdown",
		"recovery-point-offset-checkpoint", "replication-offset-checkpoint",
		"log-start-offset-checkpoint", "cleaner-offset-checkpoint",
	}
	kafkaFolderFiles = []string{"partition.metadata", "leader-epoch-checkpoint"}
)

// loadIdentity decides whether the directory may be used, before anything in it changes.
func (s *Store) loadIdentity(entries []vfs.Entry) error {
	id, err := readFile(s.fs, s.path(identityFile), decodeIdentity)
	switch {
	case err == nil:
		s.identity.Store(&id)
		return s.refuseKafka(entries, false)
	case errors.Is(err, errGarbled):
		return fmt.Errorf("%w: check the disk, then delete that file, and the node starts as one whose disk was replaced", err)
	case !isMissing(err):
		return err
	}
	if err := s.refuseKafka(entries, true); err != nil {
		return err
	}
	// The directory itself may be new. Its parent need not be readable.
	if err := s.fs.SyncDir(filepath.Dir(s.dir)); err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	id = Identity{NodeID: -1}
	_, _ = rand.Read(id.DirID[:]) // it never fails
	return s.writeIdentity(id)
}

func (s *Store) refuseKafka(entries []vfs.Entry, lookInFolders bool) error {
	refuse := func(sign string) error {
		return fmt.Errorf("%s was written by Kafka (it holds %s) and has been left as it is: point log.dirs at an empty directory, and copy topics over the network", s.dir, sign)
	}
	for _, e := range entries {
		if slices.Contains(kafkaRootFiles, e.Name) && (lookInFolders || !e.IsDir) {
			return refuse(e.Name)
		}
		if _, ok := parseFolder(e.Name); !ok || !e.IsDir || !lookInFolders {
			continue
		}
		files, err := s.fs.List(s.path(e.Name))
		if err != nil {
			return err
		}
		for _, f := range files {
			if slices.Contains(kafkaFolderFiles, f.Name) || filepath.Ext(f.Name) == ".timeindex" {
				return refuse(filepath.Join(e.Name, f.Name))
			}
		}
	}
	return nil
}
