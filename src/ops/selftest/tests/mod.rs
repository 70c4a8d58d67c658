mod formulas;

use super::*;
use crate::ops::cpu::Cpu;

fn bits(readings: &[Reading]) -> Vec<&[u32]> {
    readings.iter().map(|reading| bytemuck::cast_slice(&reading.values)).collect()
}

fn reading<'a>(readings: &'a [Reading], name: &str) -> &'a [f32] {
    &readings.iter().find(|reading| reading.name == name).expect(name).values
}

#[test]
fn cpu_agrees_with_burn() {
    let mut outcomes = run(&Cpu::default(), Depth::Thorough).unwrap();
    outcomes.retain(|outcome| !outcome.passed);
    assert!(outcomes.is_empty(), "{outcomes:#?}");
}

#[test]
fn cpu_gives_the_same_bits_on_any_number_of_threads() {
    let on = |threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            let large = cases(Depth::Thorough).into_iter().filter(|case| case.shape.size == Size::Large);
            let digest = |case: Case| {
                let readings = case.trial(&Cpu::default(), Mode::Filled).run(&case.body).unwrap();
                (case.name, xxhash_rust::xxh3::xxh3_64(bytemuck::cast_slice(&bits(&readings).concat())))
            };
            large.map(digest).collect::<Vec<_>>()
        })
    };
    let differing: Vec<_> = on(1).into_iter().zip(on(5)).filter(|(one, five)| one != five).collect();
    assert!(differing.is_empty(), "{differing:?}");
}

/// A NaN in the reference would excuse one in any other back end.
#[test]
fn burn_repeats_itself_and_stays_finite() {
    let burn = Burn::default();
    for case in cases(Depth::Thorough).into_iter().filter(|case| case.shape.size != Size::Large) {
        let [first, second] = [(); 2].map(|()| case.trial(&burn, Mode::Owned).run(&case.body).unwrap());
        assert!(bits(&first) == bits(&second), "{}", case.name);
        let finite = first.iter().flat_map(|reading| &reading.values).all(|value| value.is_finite());
        assert!(finite || case.name.starts_with("rank Nan"), "{}", case.name);
    }
}

/// The chained cases check the tape too: they use tensors twice, and through several layers.
#[test]
fn burns_gradients_match_finite_differences() {
    // Less than any input's distance from the kink of a ReLU.
    const STEP: f32 = 1.0 / 4096.0;
    let (burn, mut checked) = (Burn::default(), 0);
    for case in cases(Depth::Thorough) {
        let unsuited = ["loss", "huge", "ties"].iter().any(|word| case.name.contains(word));
        if unsuited || case.shape.size != Size::Small || case.shape.heads != 3 {
            continue;
        }
        let run = |nudge| {
            let mut trial = case.trial(&burn, Mode::Owned);
            trial.nudge = nudge;
            trial.run(&case.body).unwrap()
        };
        for gradient in run(None) {
            let Some(input) = gradient.name.strip_prefix("gradient of ") else { continue };
            let [up, down] = [STEP, -STEP].map(|step| run(Some((input.into(), step))));
            let terms = |name, weights: &[f32]| -> Vec<f64> {
                let changes = reading(&up, name).iter().zip(reading(&down, name)).map(|(up, down)| up - down);
                changes
                    .zip(weights)
                    .map(|(change, weight)| f64::from(change * weight / (2.0 * STEP)))
                    .collect()
            };
            let predicted = terms("nudged", &gradient.values);
            let measured: f64 = terms("output", reading(&up, "seed")).iter().sum();
            let size = predicted.iter().map(|term| term * term).sum::<f64>().sqrt();
            let error = (predicted.iter().sum::<f64>() - measured).abs();
            assert!(error < 0.01 * (size + 1.0), "{}, {input}: off by {error} of {size}", case.name);
            checked += 1;
        }
    }
    assert!(checked > 200, "only {checked} gradients");
}

#[test]
fn a_faulty_operation_is_caught() {
    // Doubles its input, with this fault on the back end under test.
    let judge = |fault: &'static str| {
        let body = move |t: &mut Trial| {
            let fault = if t.backend.name() == "burn" { "" } else { fault };
            let x = t.input("x", 4, 4)?;
            let (var, mut y) = (x.var, x);
            y.host_mut().iter_mut().for_each(|value| *value *= 2.0);
            y.host_mut()[5] += match fault {
                "value" => 1e-3,
                "nan" => f32::NAN,
                _ => 0.0,
            };
            let y = t.tape.record(y, &[var], move |gradient, gradients| {
                let slot = gradients.slot(var).expect("x is watched");
                if fault == "overwrites its slot" {
                    *slot = None;
                }
                let total = slot.get_or_insert_with(|| crate::ops::host::zeros(4, 4)).host_mut();
                total.iter_mut().zip(gradient.host()).for_each(|(total, part)| *total += 2.0 * part);
                Ok(())
            });
            t.check(y, 4)
        };
        let shape = Shape { size: Size::Small, heads: 1, width: 4 };
        let case = Case { name: "double".into(), shape, modes: Mode::ALL.into(), body: Box::new(body) };
        case.judge(&Cpu::default()).unwrap().passed
    };
    assert_eq!(["", "value", "nan", "overwrites its slot"].map(judge), [true, false, false, false]);
}
