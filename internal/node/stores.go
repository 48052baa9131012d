package node

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/weirlog/weir/engine"
	"github.com/weirlog/weir/internal/metadata"
)

func (n *node) openStores() (err error) {
	n.store, err = engine.Open(engine.Options{
		Dir:                 n.cfg.LogDir,
		Logger:              n.Logger,
		ScrubBytesPerSecond: n.cfg.ScrubBytesPerSecond,
		OnFailure:           n.fail,
		OnDamage: func(*engine.Log) {
			if replicas := n.replicas.Load(); replicas != nil {
				replicas.NoteDamage()
			}
		},
	})
	if err != nil {
		return err
	}
	if epoch, clean := n.store.CleanStop(); clean {
		n.epoch.Store(epoch)
	}
	// A directory of its own for the metadata gets the same lock and identity checks.
	n.metadataStore = n.store
	if n.cfg.Controller && filepath.Clean(n.cfg.MetadataDir) != filepath.Clean(n.cfg.LogDir) {
		if n.metadataStore, err = engine.Open(engine.Options{Dir: n.cfg.MetadataDir, Logger: n.Logger}); err != nil {
			return err
		}
	}
	return n.claim("")
}

// claim ties the directories to this node, and to its cluster once that is known.
// One that has partitions and has lost its identity waits for [node.vouch].
func (n *node) claim(cluster string) error {
	if n.orphaned() {
		cluster = ""
	}
	if err := n.store.Claim(n.cfg.ID, cluster); err != nil {
		return err
	}
	return n.metadataStore.Claim(n.cfg.ID, cluster)
}

func (n *node) orphaned() bool {
	return n.store.Identity().ClusterID == "" && len(n.store.Logs()) > 0
}

// vouch gives an orphaned directory to the cluster if that knows all its
// partitions. Any other would be taken for one of a deleted topic, and removed.
func (n *node) vouch(image *metadata.Image) error {
	if !n.orphaned() {
		return nil
	}
	for _, log := range n.store.Logs() {
		if image.Topic(log.ID().TopicID) == nil {
			return fmt.Errorf("%s has lost its store.id, and holds %s, which cluster %s does not know: restore that file and the controller folder, or move the partition's folder away",
				n.cfg.LogDir, log.ID(), image.Cluster)
		}
	}
	return n.store.Claim(n.cfg.ID, image.Cluster)
}

func (n *node) closeStores() (err error) {
	if n.metadataStore != nil && n.metadataStore != n.store {
		err = n.metadataStore.Close()
	}
	switch epoch := n.epoch.Load(); {
	case n.store == nil:
		return err
	case epoch == 0:
		return errors.Join(err, n.store.Close())
	default:
		return errors.Join(err, n.store.CloseClean(epoch))
	}
}
