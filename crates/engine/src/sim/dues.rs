//! When each host next has something to do.

use netlapse_units::Time;

/// A tournament tree: each node holds the earlier of its two children, and the hosts are the
/// leaves. Unlike a heap with lazy deletion, it never grows.
#[derive(Debug)]
pub struct Dues {
    nodes: Vec<Time>,
    first_leaf: usize,
}

impl Dues {
    pub fn new(hosts: usize) -> Self {
        let first_leaf = hosts.next_power_of_two();
        let nodes = vec![Time::MAX; 2 * first_leaf];
        Self { nodes, first_leaf }
    }

    pub fn earliest(&self) -> Time {
        self.nodes[1]
    }

    pub fn earliest_but(&self, host: usize) -> Time {
        let nodes = std::iter::successors(Some(self.first_leaf + host), |it| Some(it / 2));
        let siblings = nodes.take_while(|&it| it > 1).map(|it| self.nodes[it ^ 1]);
        siblings.fold(Time::MAX, Time::min)
    }

    pub fn get(&self, host: usize) -> Time {
        self.nodes[self.first_leaf + host]
    }

    pub fn set(&mut self, host: usize, due: Time) {
        let (mut node, mut time) = (self.first_leaf + host, due);
        while node > 0 && self.nodes[node] != time {
            self.nodes[node] = time;
            time = time.min(self.nodes[node ^ 1]);
            node /= 2;
        }
    }

    pub fn bring_forward(&mut self, host: usize, due: Time) {
        self.set(host, due.min(self.get(host)));
    }

    /// Fills `hosts` with those due before `time`, in the scenario's order.
    pub fn before(&self, time: Time, hosts: &mut Vec<usize>) {
        hosts.clear();
        self.descend(1, time, hosts);
    }

    fn descend(&self, node: usize, time: Time, hosts: &mut Vec<usize>) {
        if self.nodes[node] >= time {
            return;
        }
        match node.checked_sub(self.first_leaf) {
            Some(host) => hosts.push(host),
            None => {
                self.descend(2 * node, time, hosts);
                self.descend(2 * node + 1, time, hosts);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use netlapse_units::Stream;

    use super::*;

    #[test]
    fn it_agrees_with_a_plain_list() {
        let mut random = Stream::new(1, "dues");
        for count in [1, 2, 3, 8, 37] {
            let (mut dues, mut list) = (Dues::new(count), vec![Time::MAX; count]);
            let mut found = Vec::new();
            for _ in 0..500 {
                let host = usize::try_from(random.below(count as u64)).unwrap();
                let [due, edge] = [(); 2].map(|()| Time::from_nanos(random.below(20)));
                dues.set(host, due);
                list[host] = due;
                assert_eq!(Some(&dues.earliest()), list.iter().min());
                let others = (0..count).filter(|&it| it != host).map(|it| list[it]);
                assert_eq!(dues.earliest_but(host), others.fold(Time::MAX, Time::min));
                dues.before(edge, &mut found);
                let expected: Vec<_> = (0..count).filter(|&host| list[host] < edge).collect();
                assert_eq!(found, expected);
            }
        }
    }
}
