// Two goroutines count, without a lock unless FIXED is set. Exits with 1 if an update was lost.
package main

import (
	"os"
	"sync"
)

const rounds = 1000

var n int

func main() {
	var done sync.WaitGroup
	var lock sync.Mutex
	fixed := os.Getenv("FIXED") != ""
	for i := 0; i < 2; i++ {
		done.Add(1)
		go func() {
			defer done.Done()
			for round := 0; round < rounds; round++ {
				if fixed {
					lock.Lock()
					n++
					lock.Unlock()
				} else {
					n++
				}
			}
		}()
	}
	done.Wait()
	if n != 2*rounds {
		os.Exit(1)
	}
}
