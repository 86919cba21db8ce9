//! What is wrong with a recording, for commands that show none of its samples.

use crate::Analysis;
use oxperf_base::Result;

/// Reads every record and decodes every sample, so that [`Analysis::quality`] knows of all damage.
pub fn look_for_damage(analysis: &Analysis) -> Result<()> {
    analysis.run_sequentially(|_, batch| {
        batch.observations().for_each(drop);
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Recording;

    #[test]
    fn a_damaged_sample_is_found_although_none_is_shown() {
        let check = |recording: &Recording| {
            let analysis = recording.analysis(1);
            look_for_damage(&analysis).unwrap();
            analysis.quality().check_strictly().is_ok()
        };
        let mut recording = Recording::of_stacks(&[("main", 1)]);
        assert!(check(&recording) && !check(recording.add_damaged()));
    }
}
