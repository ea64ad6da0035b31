//! Runs librdkafka's mock cluster on loopback, with the topics that are named, and prints its address.

fn main() {
    let cluster = rdkafka::mocking::MockCluster::new(1).unwrap();
    std::env::args().skip(1).for_each(|topic| cluster.create_topic(&topic, 3, 1).unwrap());
    println!("{}", cluster.bootstrap_servers());
    loop {
        std::thread::park();
    }
}
