package cli

import (
	"flag"
	"fmt"
	"net"
)

// NSQ defines the flags of both NSQ dialects that nsqd and nsqlookupd treat alike.
// noEtcd says how the program finds its cluster.
func (f *Flags) NSQ(noEtcd string) {
	f.Inert(`verbose? log-prefix rpc-port cluster-id cluster-leadership-username cluster-leadership-password cluster-leadership-root-dir
		logtostderr? alsologtostderr? stderrthreshold gverb vmodule log_backtrace_at glog_maxsize glog_rotate_days log_max_retention_num`)
	f.Lacking("cluster-leadership-addresses", "etcd is not used: "+noEtcd)
	f.Lacking("log-dir glog_dir", "logs go to stderr, and to no file")
	f.Lacking("reverse-proxy-port", "nothing listens on that port: use --http-address")
	f.Lacking("metric-address", "nothing listens on that address: /stats and /debug/pprof/ are on --http-address")
}

// Broadcast defines --broadcast-address and --broadcast-interface, which both set host.
func (f *Flags) Broadcast(host *string, usage string) {
	f.Text(host, "broadcast-address", usage)
	f.Text(new(string), "broadcast-interface", "network interface whose IPv4 address replaces --broadcast-address, if it has one")
}

// resolveInterface keeps to Youzan's rule, under which one file serves machines
// with and without the interface. typed is what the command line set.
func (f *Flags) resolveInterface(typed map[*flag.Flag]bool) error {
	from, to := f.Lookup("broadcast-interface"), f.Lookup("broadcast-address")
	if from == nil || from.Value.String() == "" || typed[to] && !typed[from] {
		return nil
	}
	host, err := interfaceAddress(from.Value.String())
	if err != nil {
		f.Warn(from.Name, fmt.Sprintf("--broadcast-address, or its default, is used: %v", err))
		return nil
	}
	return to.Value.Set(host)
}

func interfaceAddress(name string) (string, error) {
	device, err := net.InterfaceByName(name)
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	addresses, err := device.Addrs()
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.To4() != nil {
			return network.IP.String(), nil
		}
	}
	return "", fmt.Errorf("%s has no IPv4 address", name)
}
