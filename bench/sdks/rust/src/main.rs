//! A service that does not start again after a kill.

use std::time::Duration;

use antithesis_instrumentation as _;
use antithesis_sdk::prelude::*;
use serde_json::json;

fn main() {
    antithesis_init();
    let is_free = std::fs::create_dir("/tmp/lock").is_ok();
    assert_always!(is_free, "the lock is free", &json!({"n": 1}));
    lifecycle::setup_complete(&json!({}));
    loop {
        let die = random::get_random() % 6;
        lifecycle::send_event("thrown", &json!({"die": die}));
        antithesis_sdk::assert_always_less_than!(die, 6, "a die has six sides", &json!({}));
        assert_sometimes!(die == 5, "a six is thrown");
        if die > 5 {
            assert_reachable!("a seven is thrown");
            assert_unreachable!("the die breaks");
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}
