use super::*;

#[test]
fn burn_repeats_itself_and_stays_finite() {
    let burn = Burn::default();
    for case in cases(Depth::Thorough) {
        let [first, second] = [(); 2].map(|()| case.trial(&burn, case.modes[0]).run(&case.body).unwrap());
        for (first, second) in first.iter().zip(&second) {
            let bits = |reading: &Reading| bytemuck::cast_slice::<f32, u32>(&reading.values).to_vec();
            assert!(bits(first) == bits(second), "{}: {}", case.name, first.name);
            let finite = first.values.iter().all(|value| value.is_finite());
            assert!(finite || case.name.starts_with("rank Nan"), "{}: {}", case.name, first.name);
        }
    }
}
