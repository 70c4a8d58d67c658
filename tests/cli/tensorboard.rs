//! TensorBoard's event files. A unit test holds their bytes against TensorBoard's own.

use prost::Message;

use crate::harness::Project;
use crate::planted::planted;

#[derive(Message)]
struct Event {
    #[prost(int64, tag = "2")]
    step: i64,
    #[prost(bytes, tag = "5")]
    summary: Vec<u8>,
}

/// The events with scalars, from every file that TensorBoard would read.
fn events(project: &Project, run: &str) -> Vec<Event> {
    let mut events = Vec::new();
    for file in std::fs::read_dir(project.path(run).join("tensorboard")).unwrap() {
        let path = file.unwrap().path();
        assert!(path.file_name().unwrap().to_str().unwrap().contains("tfevents"));
        let bytes = std::fs::read(path).unwrap();
        let mut rest = &bytes[..];
        while let Some((length, after)) = rest.split_first_chunk() {
            let (data, after) = after[4..].split_at(u64::from_le_bytes(*length) as usize);
            events.push(Event::decode(data).unwrap());
            rest = &after[4..];
        }
    }
    events.retain(|event| !event.summary.is_empty());
    events
}

#[test]
fn each_row_is_an_event_once_even_when_its_steps_are_taken_again() {
    let project = planted("node", "classify");
    project.fit("run", "train.epochs=4");
    project.gnn("resume run --set train.epochs=6").ok();
    // As after a kill: the events have run ahead of the checkpoint.
    std::fs::remove_dir_all(project.path("run/checkpoints/last")).unwrap();
    project.gnn("resume run --set train.epochs=8").ok();

    let (events, rows) = (events(&project, "run"), project.rows("run/metrics.csv"));
    assert_eq!([events.len(), rows.len()], [8, 8]);
    for (event, row) in events.iter().zip(&rows) {
        assert_eq!(event.step.to_string(), row["step"]);
        for (tag, column) in [("train/loss", "loss"), ("valid/accuracy", "valid_accuracy")] {
            // A tag is followed by field 2, a 32-bit float.
            let value = row[column].parse::<f64>().unwrap() as f32;
            let scalar = [tag.as_bytes(), &[2 << 3 | 5], &value.to_le_bytes()].concat();
            assert!(
                event.summary.windows(scalar.len()).any(|bytes| bytes == scalar),
                "{tag} at {}",
                event.step
            );
        }
    }
}
