"""Who should get which programme, and what that is worth."""

from mcf.policy.optimal import OptimalPolicy
from mcf.policy.rules import Rule
