"""What to use in the place of each keyword of the PyPI package `mcf` that this one lacks."""

from fnmatch import fnmatchcase

# Patterns of keywords, separated by spaces, with their pointer. The first that matches applies.
POINTERS = {
    # Columns
    "var_id_name": "Results keep the frame's index; use df.set_index.",
    "var_z_name* p_max_cats_z_vars": "Groups are chosen after training: results.gate(z, bins=5).",
    "var_x_name_balance_bgate var_bgate_name p_bgate*": "Use results.bgate(z, balance=[...]).",
    "var_x_*balance* p_bt_yes": "results.balance() checks all features.",
    "var_x_name_always_in*": "Put them in var_x_name_ord or var_x_name_unord; none is forced in.",
    "var_x_name_remain*": "Feature selection drops no confounder, so none needs protecting.",
    "var_x_name_tv gen_tv_*": "For versions, pass gen_d_type='nested' and two treatment columns.",
    "var_y_tree_name": "Trees are grown for all outcomes in var_y_name; none needs choosing.",
    "gen_weighted p_choice_based*": "Naming a column of weights in var_w_name switches them on.",
    "p_cluster_std": "Naming a column in var_cluster_name switches clustering on.",
    "gen_panel_*": (
        "For repeated rows, name var_cluster_name. For differences in differences, name "
        "var_unit_name and var_time_name."
    ),
    # Training
    "dc_*": "Nothing needs cleaning: features may have gaps, and constant ones are ignored.",
    "cf_compare_only_to_zero": "Results compare with gen_control, unless you pass control=.",
    "cf_chunks_maxsize": "Large samples need no splitting; gen_backend='ray' spreads the work.",
    "cf_match_nn_* cf_nn_*": "The matching has no settings; cf_mce_vart='mse' does without it.",
    "cf_mce_type": "The split rule has one form of the MCE; cf_mce_vart chooses among the rules.",
    "cf_penalty_type": "There is one kind of penalty, whose weight is cf_p_diff_penalty.",
    "cf_vi_oob_yes post_random_forest_vi": "Use results.importance().",
    "cf_alpha_reg_* cf_m_* cf_n_min_* cf_random_thresholds cf_subsample_* cf_tune_all": (
        "The trees' shape needs no tuning: depths are weighed by their loss out of sample."
    ),
    "cs_adjust_limits cs_quantil cs_max_del_train cs_detect_*": (
        "Set common support with cs_type and cs_min_p, and inspect it with results.support()."
    ),
    "ct_*": "With gen_d_type='continuous', choose doses in results.dose_response(doses).",
    "fs_other_sample*": "The forest's selection has rows of its own; fs_share says how many.",
    "fs_rf_threshold fs_rel_vi_* fs_mse_*": "The forest's selection (fs_yes) has no such setting.",
    "lc_uncenter_po": "results.potential_outcomes() is always on the outcome's own scale.",
    "gen_*_eff": "Both halves of the sample always grow trees and fill them.",
    "gen_outpath gen_outfiletext gen_output_type": (
        "Nothing is written unasked. Use results.report(path), to_latex() or to_markdown()."
    ),
    # Effects
    "p_atet": "Use results.atet().",
    "p_gatet": "Use results.gate(z, treated=True).",
    "p_cbgate": "Use results.cbgate(z).",
    "p_gates_minus_previous": "Use results.gate(z).differences(), or combine(weights).",
    "p_gates_smooth*": "Use results.gate(z, smooth=True).",
    "p_gate*": "Use results.gate(z, bins=5).",
    "p_qiate*": "Use results.qiate(quantiles).",
    "p_iate_m_ate": "Subtract results.ate() from results.iate(), or see gate(z, minus_ate=True).",
    "p_iate*": "Use results.iate(), which has standard errors.",
    "p_ci_level": "Pass level= to to_frame(), plot() or iate().",
    "p_iv_*": "With var_iv_name, results.ate() is the effect among compliers.",
    "p_ba p_ba_* var_x_name_ba": "Averages are always doubly robust, which adjusts for bias.",
    "p_se_boot_* p_cond_var p_knn* p_nw_* p_max_weight_share p_ate_no_se_only": (
        "Standard errors come from the doubly robust scores, and have no settings."
    ),
    "post_kmeans_* post_k_means_*": "Use results.analyse(groups).",
    "post_tree*": "Use OptimalPolicy for a tree, or results.explain() for each feature's share.",
    "post_*": "Use results.analyse(), projection(columns), explain() or plot_iate().",
    "sens_*": "Use results.placebo() and results.sensitivity().",
    # Policies
    "pt_depth_tree_*": "Use pt_depth, which is the depth of one optimal tree.",
    "pt_enforce_restriction pt_eva_cat_mult pt_select_values_cat": (
        "The search keeps to other_max_shares, and pt_no_of_evalupoints sets its split points."
    ),
    "other_costs_of_treat_mult": "Multiply other_costs_of_treat, or set other_max_shares.",
    "rnd_shares": "policy.evaluate(results) compares with a random allocation of the same shares.",
    "var_bb_restrict_name var_effect_vs_0*": (
        "Use gen_method='best_policy_score', with other_max_shares or bps_alpha."
    ),
    "var_polscore_desc_name var_vi_* gen_variable_importance": (
        "Describe an allocation by grouping your frame by rule.allocate(df)."
    ),
    "var_protected_name_*": "Use var_protected_name, for ordered and unordered columns alike.",
    "var_material_name_*": "Use var_material_name, for ordered and unordered columns alike.",
    "fair_adjust_target fair_consistency_test fair_cont_min_values fair_*_method fair_*_groups": (
        "Use var_protected_name, with fair_max_gap and fair_type."
    ),
    # Running
    "_int_mp_* _int_ray_* _int_no_ray_*": "Use gen_backend and gen_mp_parallel.",
    "_int_seed*": "Use gen_seed.",
    "_int_verbose _int_with_output": "Use gen_progress.",
    "_int_*": "Internal settings have no counterpart here; leave it out.",
}


def pointer(keyword: str) -> str:
    """Return what to use instead, or an empty string if the other package has no such keyword."""
    for patterns, advice in POINTERS.items():
        if any(fnmatchcase(keyword, pattern) for pattern in patterns.split()):
            return advice
    return ""
