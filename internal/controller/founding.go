package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/peer"
)

const (
	surveyTimeout = 500 * time.Millisecond
	surveyEvery   = 50 * time.Millisecond
)

// status is what a member says of itself.
type status struct {
	ID          catalog.NodeID    `json:"id"`
	Address     string            `json:"address"`
	HTTPAddress string            `json:"http_address"`
	Peers       []string          `json:"peers"`
	Cluster     catalog.ClusterID `json:"cluster"`
	LastIndex   uint64            `json:"last_index"`
	// Applicant is set until a member that started with an empty log has been let in.
	Applicant bool `json:"applicant"`
}

func (m *Member) status() status {
	c := &m.config
	return status{m.id, c.Address, c.HTTPAddress, c.Peers, m.cluster(), m.raft.LastIndex(), m.blank && !isClosed(m.Ready())}
}

func (m *Member) askStatus(ctx context.Context, address string) (status, error) {
	a, err := peer.Ask[question, answer](ctx, m.dial, address, m.hello(peer.Call), question{})
	if err == nil && a.Status.ID == 0 {
		err = errors.New("it is not an nsqlookupd")
	}
	return a.Status, err
}

// survey asks all addresses at once. Each is in one of the results.
func (m *Member) survey(ctx context.Context, addresses []string, timeout time.Duration) (map[string]status, map[string]error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var (
		asking sync.WaitGroup
		mu     sync.Mutex
	)
	answers, failures := map[string]status{}, map[string]error{}
	for _, address := range addresses {
		asking.Go(func() {
			s, err := m.askStatus(ctx, address)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				failures[address] = err
			} else {
				answers[address] = s
			}
		})
	}
	asking.Wait()
	return answers, failures
}

// checkCompany refuses a folder whose cluster every other peer disowns, before
// anything is written to it. findCluster sees to those that do not answer at once.
func checkCompany(c MemberConfig) error {
	others := slices.DeleteFunc(slices.Clone(c.Peers), func(address string) bool { return address == c.Address })
	if c.Cluster == 0 || len(others) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	var refusal error
	for _, address := range others {
		_, err := peer.Ask[question, answer](ctx, c.Dial, address, peer.Hello{Purpose: peer.Call, Cluster: c.Cluster}, question{})
		if !isFinal(err) {
			return nil
		}
		refusal = fmt.Errorf("--peer %s: %w", address, err)
	}
	return refusal
}

// findCluster returns once there is a cluster to ask for a session, founding one if that falls to this member.
func (m *Member) findCluster(ctx context.Context) error {
	var logged string
	for began := time.Now(); ; {
		// A member that is in the log has been checked already, and may be away.
		strangers := slices.DeleteFunc(slices.Clone(m.config.Peers), func(address string) bool {
			_, ok := withAddress(m.configured(), address)
			return ok
		})
		answers, failures := m.survey(ctx, strangers, surveyTimeout)
		for address, err := range failures {
			if isFinal(err) {
				return fmt.Errorf("--peer %s: %w", address, err)
			}
		}
		if m.raft.LastIndex() > 0 {
			return m.standNow()
		}
		exists, obstacles := judge(m.config.Peers, answers, failures)
		switch founder := m.config.Peers[0]; {
		case exists:
			return nil
		case len(obstacles) > 0:
			if text := describe(obstacles); text != logged && time.Since(began) > surveyTimeout {
				logged = text
				m.config.Logger.Warn("waiting for a --peer that is in a cluster, or for all to be new", "answers", text)
			}
		case founder == m.config.Address: // only one founds, so that there is only one first entry
			return m.found(ctx, answers)
		}
		if !pause(ctx, surveyEvery) {
			return ctx.Err()
		}
	}
}

// judge reports whether any of peers has a cluster's log, and otherwise what forbids founding one.
func judge(peers []string, answers map[string]status, failures map[string]error) (exists bool, obstacles map[string]error) {
	obstacles = map[string]error{}
	for _, address := range peers {
		switch s, answered := answers[address]; {
		case !answered:
			obstacles[address] = failures[address]
		case s.LastIndex > 0:
			return true, nil
		case s.Cluster != 0:
			obstacles[address] = fmt.Errorf("it has lost the log of cluster %d", s.Cluster)
		case s.Address != address:
			obstacles[address] = fmt.Errorf("it calls itself %s", s.Address)
		case !slices.Equal(s.Peers, peers):
			obstacles[address] = fmt.Errorf("its --peer list differs: %s", strings.Join(s.Peers, " "))
		}
	}
	return false, obstacles
}

func (m *Member) found(ctx context.Context, founders map[string]status) error {
	var servers []raft.Server
	for _, address := range m.config.Peers {
		id := founders[address].ID
		servers = append(servers, raft.Server{ID: serverID(id), Address: raftAddress(id, address)})
	}
	if err := m.await(ctx, m.raft.BootstrapCluster(raft.Configuration{Servers: servers})); err != nil {
		return fmt.Errorf("found a cluster: %w", err)
	}
	m.config.Logger.Info("founding a cluster", "members", strings.Join(m.config.Peers, ","))
	return m.standNow()
}
