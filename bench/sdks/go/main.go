// A service that does not start again after a kill.
package main

import (
	"os"
	"time"

	"github.com/antithesishq/antithesis-sdk-go/assert"
	"github.com/antithesishq/antithesis-sdk-go/lifecycle"
	"github.com/antithesishq/antithesis-sdk-go/random"
)

func main() {
	assert.Always(os.Mkdir("/tmp/lock", 0o700) == nil, "the lock is free", map[string]any{"n": 1})
	lifecycle.SetupComplete(nil)
	for {
		die := random.GetRandom() % 6
		lifecycle.SendEvent("thrown", map[string]any{"die": die})
		assert.AlwaysLessThan(die, 6, "a die has six sides", nil)
		assert.Sometimes(die == 5, "a six is thrown", nil)
		if die > 5 {
			assert.Reachable("a seven is thrown", nil)
			assert.Unreachable("the die breaks", nil)
		}
		time.Sleep(100 * time.Millisecond)
	}
}
