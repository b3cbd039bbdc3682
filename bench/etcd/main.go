// etcd's own module cannot be built with `go install`. The benchmarks' README says how to use this.
package main

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() { etcdmain.Main(os.Args) }
