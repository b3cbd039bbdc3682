// A web service whose handlers contend for a mutex and a spin lock, and its clients.
package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
)

const clients, updates = 4, 500

func main() {
	requests, _ := strconv.Atoi(os.Args[1])
	var lock sync.Mutex
	var busy int32
	table, spun, spins := map[int]int{}, 0, 0
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		for key := 0; key < updates; key++ {
			lock.Lock()
			table[key]++
			lock.Unlock()
			turns := 0
			for !atomic.CompareAndSwapInt32(&busy, 0, 1) {
				turns++
			}
			spun++
			spins += turns
			atomic.StoreInt32(&busy, 0)
		}
	}))
	var done sync.WaitGroup
	for i := 0; i < clients; i++ {
		done.Add(1)
		go func() {
			defer done.Done()
			client := http.Client{Transport: &http.Transport{}}
			for j := 0; j < requests; j++ {
				response, err := client.Get(server.URL)
				if err != nil {
					panic(err)
				}
				io.Copy(io.Discard, response.Body)
				response.Body.Close()
			}
		}()
	}
	done.Wait()
	for _, count := range table {
		if count != clients*requests {
			panic("an update was lost")
		}
	}
	fmt.Printf("updates %d\nit spun for %d turns\n", spun, spins)
}
