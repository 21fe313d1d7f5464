// Cluster runs three nsqlookupd and three nsqd on this machine until it is
// interrupted. It takes the two programs from its own folder.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"text/tabwriter"
	"time"

	"example.com/strand/internal/localcluster"
)

const (
	size        = 3
	stopTimeout = 30 * time.Second
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("cluster: ")
	dir := flag.String("data-path", "data/cluster", "`folder` for the members' data and logs, which are kept between runs")
	flag.Parse()
	if flag.NArg() > 0 {
		log.Fatalf("unexpected argument %q", flag.Arg(0))
	}
	if err := run(*dir); err != nil {
		log.Fatal(err)
	}
}

func run(dir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer cancel()
	deaths := make(chan error, 2*size) // nothing is restarted, so each member dies at most once
	cluster, err := localcluster.Start(ctx, localcluster.Config{
		Programs: localcluster.ProgramsBeside(self), Dir: dir, Lookupds: size, Nodes: size, UsualPorts: true,
		Died: func(err error) { deaths <- err },
	})
	if err != nil {
		return err
	}
	defer cluster.Close()
	if err := describe(cluster); err != nil {
		return err
	}
	for running := 2 * size; running > 0; running-- {
		select {
		case err := <-deaths:
			log.Printf("%v\n%d members are still running.", err, running-1)
		case <-ctx.Done():
			log.Print("stopping")
			stopping, cancel := context.WithTimeout(context.Background(), stopTimeout)
			defer cancel()
			return cluster.Stop(stopping)
		}
	}
	return errors.New("every member has ended")
}

func describe(cluster *localcluster.Cluster) error {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "member\tTCP\tHTTP\tprocess\tlog")
	for _, m := range cluster.Members() {
		fmt.Fprintf(w, "%s\t%s\t%s\t%d\t%s\n", m, m.TCPAddress, m.HTTPAddress, m.Process().PID(), m.LogPath)
	}
	fmt.Fprintf(w, `
Try:
  curl -d hello 'http://%s/pub?topic=orders'
  curl 'http://%s/cluster/stats'

Kill a process to see the others take over. Ctrl-C stops them all.
`, cluster.Nodes()[0].HTTPAddress, cluster.Lookupds()[0].HTTPAddress)
	return w.Flush()
}
